#!/usr/bin/env bash
# Runs every formatter and linter, with as many jobs as the argument says. `make lint` prepares for it.
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=${1:-$(nproc)}

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

tools=.venv/lint
if ! cmp --silent scripts/requirements-lint.txt $tools/requirements.txt; then
  echo "Installing ruff and mypy into $tools"
  python3 -m venv $tools
  $tools/bin/pip install --quiet --requirement scripts/requirements-lint.txt
  cp scripts/requirements-lint.txt $tools/requirements.txt
fi

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

# Each folder of scripts is a world of its own, in which modules import each other by their bare names.
type_check() {
  local folder status=0
  for folder in $(files '*.py' | xargs dirname | sort --unique); do
    local leniency=()
    [[ $folder != tests* ]] || leniency=(--allow-untyped-defs --allow-incomplete-defs --allow-untyped-calls)
    $tools/bin/mypy "${leniency[@]}" "$folder"/*.py || status=1
  done
  return $status
}

# Version 22 passes over system headers, which saves a third of the time.
clang_tidy=$(command -v clang-tidy-22 || echo clang-tidy-19)
export clang_tidy

# A file outside this build borrows a neighbour's flags, and is passed over if it needs a library that is absent.
tidy_file() {
  local output
  output=$("$clang_tidy" --quiet -p build-lint --extra-arg=-isystem"$PWD/build-lint/tidy" \
    '--extra-arg=-D__malloc__(deallocator)=' --extra-arg=-Wno-unknown-warning-option "$1" 2>&1) && return
  if [[ $output == *clang-diagnostic-error* ]] && ! grep --quiet --fixed-strings "/$1\"" build-lint/compile_commands.json; then
    echo "Passing over $1, which this build cannot compile."
  else
    echo "$output"
    return 1
  fi
}
export -f tidy_file

tidy() {
  # Installing Clang's own omp.h would remove any other version of libomp, so it reads GCC's, less one attribute.
  mkdir -p build-lint/tidy
  ln -sf "$(g++ -print-file-name=include/omp.h)" build-lint/tidy/
  # Nor need Clang's sanitizer runtime be there.
  ln -sf "$(g++ -print-file-name=include/sanitizer)" build-lint/tidy/
  local file
  # Largest first, so that no core is left alone with a long file at the end.
  for file in $(files '*.cpp' '*.cu' | xargs ls -S); do
    # Kernels are read as the emulator builds them.
    [[ $file != *.cu ]] || file=build-lint/emulated/$file.cpp
    if [[ $file != build-lint/* ]] || grep --quiet --fixed-strings "/$file\"" build-lint/compile_commands.json; then echo "$file"; fi
  done | xargs -P "$jobs" -n 1 bash -c "tidy_file \"\$1\"" tidy
}

mapfile -t sources < <(files '*.h' '*.cpp' '*.cuh' '*.cu')
mapfile -t scripts < <(files '*.sh')
check clang-format clang-format-19 --dry-run --Werror "${sources[@]}"
check shellcheck shellcheck .ci/run "${scripts[@]}"
check "ruff format" $tools/bin/ruff format --check
check "ruff check" $tools/bin/ruff check
check mypy type_check
check clang-tidy tidy

if ((${#failed[@]} > 0)); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
