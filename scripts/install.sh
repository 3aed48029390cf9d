#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for the groups given: build, demo, test, fuzz, lint, launchers, bench, bundle, package, ports, cache.
# The group nvjpeg, which test includes, takes NVIDIA's package from pip if the CUDA toolkit lacks it.
# The group parquet takes Apache Arrow from pip, since Debian has none.
# For cross-compiling, DEB_HOST_ARCH names the libraries' architecture, which dpkg and apt must know already.
set -euo pipefail

required=()
optional=()
wants_nvjpeg=false
wants_parquet=false
for group in "$@"; do
  case $group in
    build)
      required+=(g++ make cmake libfmt-dev libeigen3-dev nlohmann-json3-dev zlib1g-dev libcli11-dev)
      required+=(pkg-config libjpeg-dev libpng-dev libgif-dev libwebp-dev libarchive-dev libssl-dev)
      required+=(libutfcpp-dev libprotozero-dev libcsv-dev libutf8proc-dev)
      optional+=(libdnnl-dev libgloo-dev libcurl4-openssl-dev ca-certificates ninja-build)
      optional+=(libtiff-dev libheif-dev)
      ;;
    demo) required+=(dataset-fashion-mnist) ;;
    test)
      required+=(libgtest-dev libgmock-dev librapidcheck-dev libboost-context-dev python3)
      optional+=(libbenchmark-dev)
      wants_nvjpeg=true
      ;;
    fuzz) required+=(clang-19 libclang-rt-19-dev libomp-19-dev) ;;
    launchers) required+=(openmpi-bin iproute2 util-linux mount) ;;
    bench | bundle) required+=(libbenchmark-dev) ;;
    package) required+=(dpkg-dev file) ;;
    ports) required+=(debootstrap util-linux mount) ;;
    nvjpeg) wants_nvjpeg=true ;;
    parquet)
      required+=(python3-pip)
      wants_parquet=true
      ;;
    cache) required+=(ccache) ;;
    lint)
      required+=(git clang-format-19 clang-tidy-19 shellcheck python3-venv)
      optional+=(clang-tidy-22)
      ;;
    *)
      echo "install.sh: no group is called '$group'; choose from build, demo, test, fuzz, lint, launchers, bench, bundle, package, ports, cache, nvjpeg and parquet" >&2
      exit 2
      ;;
  esac
done

# Into the folder where cmake/nvjpeg.cmake looks.
install_nvjpeg() {
  local folder toolkit package
  folder=$(dirname "$0")/../.venv/nvjpeg
  toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
  [[ ! -e $toolkit/include/nvjpeg.h && $(nvcc --version) =~ release\ ([0-9]+) ]] || return 0
  local major=${BASH_REMATCH[1]}
  if ((major < 12)) || compgen -G "$folder/nvidia/*/lib/libnvjpeg.so.$major" >/dev/null; then return 0; fi
  package="nvidia-nvjpeg==$major.0.*"
  ((major > 12)) || package=nvidia-nvjpeg-cu12
  echo "Installing what is missing: $package"
  python3 -m pip install --quiet --no-deps --upgrade --target "$folder" "$package" ||
    echo "Could not install $package. Going on without it."
}

# Into the folder where cmake/parquet.cmake looks.
install_parquet() {
  local folder
  folder=$(dirname "$0")/../.venv/parquet
  if ! $wants_parquet || [[ -d $folder/pyarrow ]]; then return 0; fi
  echo "Installing what is missing: pyarrow"
  python3 -m pip install --quiet --no-deps --only-binary pyarrow --target "$folder" 'pyarrow==27.*'
}

if $wants_nvjpeg && command -v nvcc >/dev/null; then install_nvjpeg; fi

if ! command -v apt-get >/dev/null; then
  echo "There is no apt here. Going on, in case you have the equivalents of: ${required[*]} ${optional[*]}"
  install_parquet
  exit 0
fi

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]; }
is_offered() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

missing() {
  local package
  for package in "$@"; do
    if [[ -n ${DEB_HOST_ARCH:-} && $package == *lib*-dev ]] && is_offered "$package:$DEB_HOST_ARCH"; then
      package+=:$DEB_HOST_ARCH
    fi
    is_installed "$package" || echo "$package"
  done
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and there is no sudo: $*" >&2
    return 1
  fi
}

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install --yes --quiet --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 "$@"
}

mapfile -t required < <(missing "${required[@]}")
mapfile -t optional < <(missing "${optional[@]}")
((${#required[@]} + ${#optional[@]} > 0)) || {
  install_parquet
  exit 0
}

echo "Installing what is missing: ${required[*]}${optional[*]:+ (optional: ${optional[*]})}"
# One broken source fails the update, though the others may well have all that we need.
as_root apt-get update --quiet || echo "apt-get update failed; trying the package lists as they are." >&2

if ((${#required[@]} > 0)) && ! apt_install "${required[@]}"; then
  echo "Could not install ${required[*]}. On Ubuntu, they need the 'universe' component." >&2
  exit 1
fi
for package in "${optional[@]}"; do
  if ! is_offered "$package" || ! apt_install "$package"; then
    echo "Could not install $package. Going on without it."
  fi
done
install_parquet
