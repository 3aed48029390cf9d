#!/usr/bin/env bash
# Packages, installs and fetches a copy of this tree, and trains with each result as a user would.
# It builds the library several times, so it wants ccache, filled by a `make test` with the same CMAKE_FLAGS.
# The arguments choose among the checks: installed, fetched and options. By default it runs the first two.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
data=/usr/share/datasets/fashion-mnist
jobs=${JOBS:-$(env -u OMP_NUM_THREADS nproc)}
read -r -a flags <<<"${CMAKE_FLAGS:-}"

(($# > 0)) || set -- installed fetched
for check in "$@"; do
  [[ $check =~ ^(installed|fetched|options)$ ]] || {
    echo "check.sh: no check is called '$check'; choose from installed, fetched and options" >&2
    exit 2
  }
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -R "$checkout/tests/package/user" user
export CCACHE_BASEDIR=$scratch

step() { echo "== $1 (at $SECONDS s)"; }

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

# Keeps the command's output in `log`, and shows it only if the command fails.
quietly() { "$@" >log 2>&1 || fail "$*"$'\n'"$(cat log)"; }

# Takes a complaint, then arguments for a grep that must find nothing. An error of grep's is a failure too.
refuse() {
  local status=0
  grep "${@:2}" || status=$?
  ((status == 1)) || fail "$1"
}

# Makes the repository `wick` from the working tree, so that changes are checked before they are committed.
copy_tree() {
  rm -rf wick
  git init --quiet --initial-branch main wick
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar --create --directory "$checkout" --null --ignore-failed-read --files-from - | tar --extract --directory wick
  git -C wick add --all
  git -C wick -c user.name=check -c user.email= -c commit.gpgSign=false commit --quiet --message copy
}

# Builds the user's project, which is configured in the folder given, and runs its programs.
build_and_train() {
  quietly cmake --build "$1" --parallel "$jobs"
  "$1/program" $data
  "$1/program-with-plugin" $data
}

check_prefix() {
  local program
  for program in wick wick-{mnist,cifar,finetune,pbt,pets,speedrun}; do quietly "$1/bin/$program" --help; done
  [[ -s $1/share/doc/wick/docs/install.md ]] || fail "$1 has no manual"
  [[ -z $(find "$1/include" -type l) ]] || fail "$1 has links for headers"
  refuse "these name the build's folder" --recursive --files-with-matches --fixed-strings "$scratch" "$1"
  # Under /usr, CMake notes the folder that the files are meant for.
  refuse "these name the builder's files" --recursive --include 'wick*.cmake' \
    --perl-regexp '^[^#]*[":; (]/(?!usr/lib.*/cmake/wick")[a-z]+/' "$1"
  find "$1" -type f \( -path '*/bin/*' -o -name '*.so.*' \) -exec readelf --dynamic {} + >log
  refuse "these search the builder's folders" --extended-regexp 'R(UN)?PATH.*(\[|:)/' log
}

check_debian_package() {
  dpkg-deb --extract "$1" unpacked
  check_prefix unpacked/usr
  [[ $(ldd unpacked/usr/bin/wick-mnist) == *"=> $scratch/unpacked/usr/"*libwick.so* ]] || fail "wick-mnist finds another library"
  [[ $(file --dereference unpacked/usr/bin/* unpacked/usr/lib/*/libwick.so) != *"not stripped"* ]] || fail "it is not stripped"
  local depends
  depends=$(dpkg-deb --field "$1" Depends)
  [[ $depends == *libarchive* && $depends != *-dev* ]] || fail "it depends on: $depends"
  quietly unpacked/usr/bin/wick-mnist --data $data --model sequential --steps 60 --out run
  grep --extended-regexp '"accuracy": ?0\.[6-9]' run/metrics.jsonl || fail "wick-mnist did not learn"$'\n'"$(cat log)"
}

installed() {
  step "make package, and install the shared and the static library"
  copy_tree
  quietly make -C wick package
  mv wick/build-package/wick_*.deb wick.deb
  quietly cmake --install wick/build-package --prefix "$scratch/prefixes/shared"
  quietly cmake wick/build-package -DBUILD_SHARED_LIBS=OFF
  quietly cmake --build wick/build-package --parallel "$jobs"
  quietly cmake --install wick/build-package --prefix "$scratch/prefixes/static"
  rm -rf wick
  mv prefixes "moved here"

  step "the Debian package"
  check_debian_package wick.deb

  step "find_package, shared"
  check_prefix "moved here/shared"
  quietly cmake -S user -B shared -DCMAKE_PREFIX_PATH="$scratch/moved here/shared"
  refuse "a shared Wick asks for other packages" --extended-regexp '^(fmt_DIR|\w+_LIBRARY\w*):' shared/CMakeCache.txt
  build_and_train shared

  step "find_package, static"
  check_prefix "moved here/static"
  ! cmake -S user -B static -DCMAKE_PREFIX_PATH="$scratch/moved here/static" -DCMAKE_DISABLE_FIND_PACKAGE_GIF=ON >log 2>&1 ||
    fail "a static Wick is found without giflib"
  grep --quiet libgif-dev log || fail "the missing package is not named"$'\n'"$(cat log)"
  quietly cmake static -DCMAKE_DISABLE_FIND_PACKAGE_GIF=OFF
  build_and_train static
}

fetched() {
  copy_tree
  local fetch=(cmake -S user -G "Unix Makefiles" -DFETCH_FROM="file://$scratch/wick" "${flags[@]}")

  step "FetchContent, with no build type and no optional library"
  quietly "${fetch[@]}" -B bare -DWICK_{CUDA,CURL,GLOO,HEIF,ONEDNN,PARQUET,TIFF}=OFF
  [[ $(grep --count '^-- Wick: .* off' log) == 9 ]] || fail "something is still on"$'\n'"$(cat log)"
  # C++20, the public headers and the project's own -fPIC.
  diff <(sed -n 's/^CXX_[A-Z]* = *//p' bare/CMakeFiles/training.dir/flags.make | xargs) \
    <(echo "-isystem $scratch/bare/wick/build/include -fPIC -std=gnu++20") || fail "Wick added flags"

  step "FetchContent"
  CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache || true) quietly "${fetch[@]}" -B fetched -DCMAKE_BUILD_TYPE=Release
  build_and_train fetched
  [[ $(ctest --test-dir fetched --show-only) == *"Total Tests: 0"* ]] || fail "Wick added tests"
  quietly cmake --install fetched --prefix "$scratch/installed-by-user"
  [[ ! -e installed-by-user ]] || fail "Wick added install rules"
}

# Without CUDA every object is another, so that one is left to the preset `portable`.
options() {
  copy_tree
  local option library
  for option in CURL:libcurl GLOO:libgloo NCCL:libnccl ONEDNN:libdnnl; do
    library=${option#*:} option=WICK_${option%:*}
    step "$option=OFF"
    quietly cmake -S wick -B wick/build "${flags[@]}" -DWICK_{CURL,GLOO,NCCL,ONEDNN}=ON -D"$option"=OFF -DBUILD_SHARED_LIBS=ON
    grep --fixed-strings "$option=OFF" log
    quietly cmake --build wick/build --parallel "$jobs" --target wick-mnist
    [[ $(readelf --dynamic wick/build/libwick.so) != *"$library"* ]] || fail "$library is still linked"
    quietly wick/build/bin/wick-mnist --data $data --model sequential --steps 5 --no-eval --out "run-$option"
  done
}

for check in "$@"; do
  case $check in
    installed) installed ;;
    fetched) fetched ;;
    options) options ;;
  esac
done
step passed
