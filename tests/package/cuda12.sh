#!/usr/bin/env bash
# Builds this checkout with the oldest CUDA, cuDNN and NCCL that Wick serves, which are those of PyTorch's cu124 wheels,
# and finds each function that Wick calls in those libraries. It needs micromamba, pip and Ninja, but no GPU.
# FOLDER keeps the downloads and the build. With `compile`, it only compiles the GPU's own files.
#   cuda12.sh FOLDER [compile]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/package/root.sh
source "$checkout/tests/package/root.sh"
jobs=${JOBS:-$(env -u OMP_NUM_THREADS nproc)}

[[ $# == 1 || ($# == 2 && $2 == compile) ]] || fail "give a folder for the downloads and the build, and then nothing or 'compile'"
for program in micromamba ninja; do
  command -v $program >/dev/null || fail "this needs $program"
done
folder=$(realpath --canonicalize-missing "$1")
toolkit=$folder/toolkit wheels=$folder/wheels/nvidia build=$folder/build

[[ -x $toolkit/bin/nvcc ]] || micromamba create --yes --quiet --channel conda-forge --prefix "$toolkit" \
  cuda-version=12.4 cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-nvtx-dev libcublas-dev libnvjpeg-dev
[[ -d $wheels ]] || python3 -m pip install --quiet --no-deps --target "$folder/wheels" \
  nvidia-cudnn-cu12==9.1.0.70 nvidia-nccl-cu12==2.21.5

target=$toolkit/targets/$(uname --machine)-linux
cmake -S "$checkout" -B "$build" -G Ninja -DWICK_WERROR=ON -DWICK_TESTS=ON -DWICK_TEST_ON_GPU=ON \
  -DCUDAToolkit_ROOT="$target" -DCMAKE_CUDA_COMPILER="$toolkit/bin/nvcc" -DWICK_CUDA_ARCHITECTURES=80 \
  -DWICK_CUDNN_INCLUDE="$wheels/cudnn/include" -DWICK_CUDNN_LIBRARY="$wheels/cudnn/lib/libcudnn.so.9" \
  -DWICK_NCCL_INCLUDE="$wheels/nccl/include" -DWICK_NCCL_LIBRARY="$wheels/nccl/lib/libnccl.so.2" | tee "$folder/configure.log"
grep --quiet "CUDA on (12\.4" "$folder/configure.log" || fail "CUDA 12.4 was not taken"
grep --quiet "NCCL on" "$folder/configure.log" || fail "NCCL 2.21 was not taken"
grep --quiet "nvJPEG on ($toolkit" "$folder/configure.log" || fail "the toolkit's nvJPEG was not taken"

if (($# == 2)); then
  ninja -C "$build" -t targets all | grep --only-matching '^CMakeFiles/wick\.dir/.*[/_]cuda[/_].*\.o\b' |
    xargs ninja -C "$build" -j "$jobs" -k 0
else
  ninja -C "$build" -j "$jobs" -k 0 wick-mnist wick-libraries nvjpeg-probe
  ctest --test-dir "$build" --output-on-failure --no-tests=error --tests-regex NvjpegHasAllThatWickCalls
  env -u LD_LIBRARY_PATH "$build/tests/wick-libraries" | tee "$folder/libraries.log"
  grep --quiet "^cuDNN 9\.1\..*cuBLASLt 12\.4" "$folder/libraries.log" || fail "other libraries were loaded"
fi
echo "passed (at $SECONDS s)"
