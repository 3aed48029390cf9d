# Short ways into CMake. `demo`, `test`, `test-long`, `test-ports`, `test-cuda12`, `fuzz`, `lint`, `bench`, `gpu-bundle` and `package` first install the packages that they lack.

# nproc would otherwise answer with OMP_NUM_THREADS.
JOBS ?= $(shell env -u OMP_NUM_THREADS nproc)
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?=
# For `test-ports`: where its Debian roots are kept, and any of oldest, newest and aarch64.
ROOTS ?= /var/cache/wick-ports
SETS ?=
# For `test-cuda12`: where its downloads and its build are kept.
CUDA12 ?= build-cuda12
# For `test-release`: the commit of the last release.
RELEASE ?= bfe2210
# For `bench`: a Python that has PyTorch, and what to compare. docs/measuring.md explains them.
PYTHON ?= .venv/torch/bin/python
RECIPES ?=
PRECISION ?= fp32,bf16
TRIAL ?= channels-last,workers,compile
BENCH_OUT ?= runs/bench
BENCH_FLAGS ?=
# For `gpu-bundle`: the only programs to build and pack, such as ops_tests.
PROGRAMS ?=
DEMO_DATA := /usr/share/datasets/fashion-mnist
# With relative paths, ccache serves one build folder from another.
export CCACHE_BASEDIR ?= $(CURDIR)

# Each takes the name of a preset. Ninja is used if it is there, unless the folder has a generator already.
configure = if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi; cmake --preset $(1) $(CMAKE_FLAGS)
build = $(call configure,$(1)) && cmake --build --preset $(1) --parallel $(JOBS)
test = $(call build,$(1)) && ctest --preset $(1) --parallel $(JOBS)

.PHONY: build demo test test-long test-ports test-cuda12 test-release test-models test-onnx fuzz lint bench-programs bench gpu-bundle package
.NOTPARALLEL:

build:
	@$(call build,default)

demo:
	@scripts/install.sh build demo
	@$(call build,default) --target wick-mnist
	build/bin/wick-mnist --data $(DEMO_DATA)

test:
	@scripts/install.sh build test
	@$(call test,test)

test-long:
	@scripts/install.sh build test
	@$(call test,sanitize)
	@$(call test,races)
	@$(call test,portable)

test-ports:
	@scripts/install.sh ports
	@JOBS=$(JOBS) tests/package/ports.sh "$(ROOTS)" $(SETS)

test-cuda12:
	@scripts/install.sh build test
	@JOBS=$(JOBS) tests/package/cuda12.sh "$(CUDA12)"

test-release: build
	@tests/releases/check.sh "$(PYTHON)" $(RELEASE)

test-models:
	@scripts/install.sh build test
	@$(call build,test)
	"$(PYTHON)" tests/nn/models_check.py build/tests/models_probe
	"$(PYTHON)" tests/nn/layouts_check.py build/tests/pretrained_probe
	test ! -x build/tests/cuda_tests || WICK_ALL_MODELS=1 build/tests/cuda_tests --gtest_filter='FullSize.*'

test-onnx:
	@scripts/install.sh build test
	@$(call build,test) --target onnx_probe
	"$(PYTHON)" tests/onnx/check.py build/tests/onnx_probe --full

fuzz:
	@scripts/install.sh build test fuzz
	@export WICK_FUZZ_CORPUS=$(CURDIR)/build-fuzz/corpus && $(call test,test)
	@$(call build,fuzz)
	@tests/fuzz/run.sh $(JOBS) $(FUZZ_SECONDS) $(FUZZ_TARGETS)

lint:
	@scripts/install.sh build test lint
	@$(call configure,lint)
	@scripts/lint.sh $(JOBS)

bench-programs:
	@scripts/install.sh build bench
	@$(call configure,default) -DWICK_BENCHMARKS=ON && cmake --build --preset default --parallel $(JOBS)

bench:
	@test -d "$(DATA)" || { echo "make bench needs DATA=DIR, a folder that holds mnist/, cifar10/ and pets/" >&2; exit 2; }
	@command -v "$(PYTHON)" >/dev/null || { echo "$(PYTHON) is missing; see docs/measuring.md, or give PYTHON=" >&2; exit 2; }
	@$(MAKE) --no-print-directory bench-programs
	"$(PYTHON)" bench/compare.py speed $(RECIPES) --data "$(DATA)" --out "$(BENCH_OUT)" --precision "$(PRECISION)" \
	  --trial "$(TRIAL)" $(BENCH_FLAGS)
	$(if $(RECIPES),,"$(PYTHON)" bench/compare.py inference --out "$(BENCH_OUT)")

gpu-bundle:
	@scripts/install.sh build test bundle
	@$(call configure,bundle) -DWICK_BUNDLE_PROGRAMS="$(PROGRAMS)" && cmake --build --preset bundle --parallel $(JOBS)

package:
	@scripts/install.sh build package
	@$(call build,package)
