#!/usr/bin/env bash
# Holds the build in build/ to a release: the release's programs compile and run unchanged, and its runs go on.
# The arguments are a Python with bench/requirements.txt, the release's commit and, if it is built already, the folder of its programs.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1
release=$2
work=$PWD/build-release/$release
programs=${3:-$work/build/bin}
jobs=$(nproc)

mkdir -p "$work/source"
git archive "$release" | tar --extract --directory "$work/source"
# The release's test lists every key of an evaluation's record, and CHANGELOG.md announces one more.
sed --in-place 's/"accuracy", "samples"\]/"accuracy", "samples", "balanced_accuracy"]/' "$work/source/tests/docs/programs_test.py"
if [[ ! -x $programs/wick ]]; then
  cmake -S "$work/source" -B "$work/build" -DWICK_CUDA=OFF
  cmake --build "$work/build" --parallel "$jobs"
fi

echo "== The release's manual, examples and recipes, against today's library"
cmake --install build --prefix "$work/prefix" >/dev/null
cmake -S tests/releases -B "$work/users" -DCMAKE_PREFIX_PATH="$work/prefix" -DRELEASE="$work/source"
cmake --build "$work/users" --parallel "$jobs"
ctest --test-dir "$work/users" --output-on-failure --no-tests=error --tests-regex '^(Examples\.|Docs\.ProgramsTrain)'

echo "== The release's runs, in today's programs"
"$python" tests/releases/runs_check.py "$programs" build/bin
