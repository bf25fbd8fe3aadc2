# shellcheck shell=bash
# Sourced by the scripts beside this folder: locations, messages and package installation.

project_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034  # Used by the scripts that source this file.
build_dir=${BTS_BUILD_DIR:-$project_root/build}
# Kernels, the emulator and other slow builds outlive a checkout.
# shellcheck disable=SC2034
cache_dir=${BTS_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/btstrace}

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
  say "$@"
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "need root or sudo to run: $*"
    sudo "$@"
  fi
}

# Installs those of the named Debian packages that are missing. Speaks on standard error only.
need_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  as_root apt-get -qq update >&2 || say "some package lists could not be refreshed"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
    install -y --no-install-recommends "${missing[@]}" >&2
}
