#!/usr/bin/env bash
# Runs the README's two commands in a fresh Debian root, which has no CUDA. It needs root and debootstrap.
#   fresh_debian.sh ROOT [STAGE...]
# The stages are bootstrap, clone (of this checkout's HEAD), demo and test. By default it runs them all.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)

fail() {
  echo "fresh_debian.sh: $1" >&2
  exit 2
}

(($# > 0)) || fail "give a folder for the root, and then any of the stages bootstrap, clone, demo and test"
((EUID == 0)) || fail "this needs root"
root=$(realpath --canonicalize-missing "$1")
shift
(($# > 0)) || set -- bootstrap clone demo test
for stage in "$@"; do
  [[ $stage =~ ^(bootstrap|clone|demo|test)$ ]] || fail "no stage is called '$stage'; choose from bootstrap, clone, demo and test"
done
mark=$root/made-for-wick

# The mounts are in a namespace that ends with the command, so the root can always be deleted safely.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount -t sysfs -o ro sysfs "$0/sys"
    chroot "$0" "$@"' "$root" \
    env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin ${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

# The release and the mirror are this machine's.
bootstrap() {
  [[ ! -e $root || -z $(ls -A "$root") ]] || fail "$root is not empty"
  local release mirror
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $release" | sed -n 1p)
  [[ -n $mirror ]] || fail "apt knows no Debian mirror for '$release'; run apt-get update, on Debian"
  unshare --mount debootstrap --variant=minbase --include=make "$release" "$root" "$mirror"
  cp --dereference /etc/hosts /etc/resolv.conf "$root/etc"
  apt-config dump | sed -En '/^Acquire::(Check-|https?::)/p' >"$root/etc/apt/apt.conf.d/99host"
  touch "$mark"
  inside apt-get update --quiet
}

for stage in "$@"; do
  printf '\n==== %s (at %d s)\n' "$stage" $SECONDS
  [[ $stage == bootstrap || -e $mark ]] || fail "$root was not made by the stage bootstrap"
  case $stage in
    bootstrap) bootstrap ;;
    clone)
      rm -rf "$root/root/wick"
      git clone --quiet "file://$checkout" "$root/root/wick"
      ;;
    demo | test) inside sh -c "cd /root/wick && make $stage" ;;
  esac
done
printf '\n==== passed (at %d s)\n' $SECONDS
