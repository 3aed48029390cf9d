#!/usr/bin/env bash
# Usage: run.sh JOBS SECONDS [TARGET...]. Runs the fuzz targets, by default all. `make fuzz` prepares for it.
set -euo pipefail
cd "$(dirname "$0")/../../build-fuzz"
jobs=$1 seconds=$2
shift 2
(($# > 0)) || mapfile -t all < <(find bin -name 'fuzz-*' -printf '%f\n' | sed 's/^fuzz-//' | sort)

fuzz() {
  mkdir -p "corpus/$2" "findings/$2"
  # Without the cache, the sanitizer sees each tensor's bounds.
  WICK_NO_CACHE=1 OMP_NUM_THREADS=1 "bin/fuzz-$2" "corpus/$2" -max_total_time="$1" -rss_limit_mb=2048 -timeout=20 \
    -artifact_prefix="findings/$2/" >"$2.log" 2>&1
  local status=$?
  echo "$2: $(grep --extended-regexp --max-count=1 '^(Done|SUMMARY)' "$2.log") (build-fuzz/$2.log)"
  return $((status != 0))
}
export -f fuzz
printf '%s\n' "$@" "${all[@]}" | xargs -P "$jobs" -n 1 bash -c 'fuzz "$@"' fuzz "$seconds"
