#!/usr/bin/env bash
# Builds this checkout without CUDA and runs its tests, with other compilers and libraries, each set in a Debian root
# of its own. It needs root, debootstrap, micromamba and, for aarch64, Linux 6.7.
# The roots are kept, so a second run builds only what changed.
#   ports.sh FOLDER [SET...]
# The sets are oldest, newest and aarch64, and by default it runs them all. TESTS is a pattern that chooses among the tests.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/package/root.sh
source "$checkout/tests/package/root.sh"
shared=$checkout
jobs=${JOBS:-$(env -u OMP_NUM_THREADS nproc)}

(($# > 0)) || fail "give a folder for the roots, and then any of the sets oldest, newest and aarch64"
((EUID == 0)) || fail "this needs root"
folder=$(realpath --canonicalize-missing "$1")
shift
(($# > 0)) || set -- oldest newest aarch64
for set in "$@"; do
  [[ $set =~ ^(oldest|newest|aarch64)$ ]] || fail "no set is called '$set'; choose from oldest, newest and aarch64"
done
for program in debootstrap micromamba; do
  command -v $program >/dev/null || fail "this needs $program"
done

apt_install() { inside env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends "$@"; }

# Takes a prefix in the root, and packages of conda-forge.
conda_install() {
  [[ -d $root$1 ]] || micromamba create --yes --quiet --channel conda-forge --prefix "$root$1" --relocate-prefix "$@"
}

# Ubuntu 22.04's compiler, CMake, Python, fmt, JSON and GoogleTest. Debian 11 gives an older oneDNN and libcurl.
prepare_oldest() {
  is_made || bootstrap bookworm
  echo "deb $(own_mirror) bullseye main" >"$root/etc/apt/sources.list.d/bullseye.list"
  printf '%s\n' "Package: libdnnl* libcurl*" "Pin: release n=bullseye" "Pin-Priority: 900" >"$root/etc/apt/preferences.d/bullseye"
  inside apt-get update --quiet
  apt_install g++-11 libdnnl-dev libcurl4-openssl-dev
  conda_install /opt/tools cmake=3.22 python=3.10
  conda_install /opt/libraries --no-deps fmt=8.1.1 nlohmann_json=3.10.5 gtest=1.11.0 gmock=1.11.0
  # Only the programs, or CMake would find the libraries that they stand on.
  ln --symbolic --force /opt/tools/bin/{cmake,ctest,python3} "$root/usr/local/bin"
  flags=(-DCMAKE_CXX_COMPILER=g++-11)
}

prepare_newest() {
  is_made || bootstrap trixie
  conda_install /opt/tools cmake=4
  conda_install /opt/libraries --no-deps fmt=12 cli11=2.7 nlohmann_json=3.12
  ln --symbolic --force /opt/tools/bin/{cmake,ctest} "$root/usr/local/bin"
}

prepare_aarch64() {
  is_made || bootstrap trixie
  inside dpkg --add-architecture arm64
  inside apt-get update --quiet
  apt_install g++-aarch64-linux-gnu libstdc++6:arm64 pkgconf:arm64 qemu-user qemu-user-binfmt
  architecture=arm64 run=emulated
  flags=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
    -DPKG_CONFIG_EXECUTABLE=/usr/bin/aarch64-linux-gnu-pkg-config)
}

# Tests start other programs, so the kernel must know of qemu. Since Linux 6.7 that can stay within a user namespace.
emulated() {
  own_users=yes inside sh -ec '
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
    # Linux on Arm names the processor here, and oneDNN complains on the standard error if it cannot read that.
    mount -t tmpfs none /sys
    mkdir --parents /sys/devices/system/cpu/cpu0/regs/identification
    echo 0x00000000000f0510 >/sys/devices/system/cpu/cpu0/regs/identification/midr_el1
    exec "$@"' sh "$@"
}

build_and_test() {
  $run ninja -C /root/build -j "$jobs" -k 0 &&
    $run env OMP_WAIT_POLICY=passive ctest --test-dir /root/build --parallel "$jobs" --output-on-failure \
      --no-tests=error --timeout 21600 --tests-regex "${TESTS:-.}"
}

failed=()
for set in "$@"; do
  printf '\n==== %s (at %d s)\n' "$set" $SECONDS
  root=$folder/$set flags=() architecture='' run=inside
  "prepare_$set"
  inside env DEB_HOST_ARCH="$architecture" /mnt/scripts/install.sh build test cache
  inside cmake -S /mnt -B /root/build -G Ninja -DCMAKE_PREFIX_PATH=/opt/libraries \
    -DWICK_CUDA=OFF -DWICK_TESTS=ON -DWICK_WERROR=ON "${flags[@]}"
  build_and_test || failed+=("$set")
done

((${#failed[@]} == 0)) || fail "these failed: ${failed[*]}"
printf '\n==== passed (at %d s)\n' $SECONDS
