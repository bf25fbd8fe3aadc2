# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Sourced by the scripts beside this folder: locations, messages, packages and the cache.

project_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034  # Used by the scripts that source this file.
build_dir=${BTS_BUILD_DIR:-$project_root/build}
# Kernels, the emulator and other slow builds outlive a checkout.
# shellcheck disable=SC2034
cache_dir=${BTS_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/btstrace}

# shellcheck source=scripts/lib/packages.sh
source "$project_root/scripts/lib/packages.sh"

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

# stage NAME COMMAND...: runs COMMAND and says how long it took.
stage() {
  local TIMEFORMAT="${0##*/}: $1 took %0R s (CPU: %0U s user, %0S s system)"
  say "$1"
  shift
  time "$@"
}

# Prints those of the named Debian packages that are not installed.
missing_packages() {
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null |
    awk '$1 == "installed" { print $2 }') || true
  printf '%s\n' "$@" | sort -u | grep -vxF "$installed" || true
}

# Installs those of the named Debian packages that are missing. Speaks on standard error only.
# Scripts that run side by side take turns.
need_packages() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "this is not Debian: see docs/installing.md for what to install"
  say "installing ${missing[*]}"
  mkdir -p "$cache_dir"
  (
    flock 8
    as_root apt-get -qq update || say "some package lists could not be refreshed"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
      -o Dpkg::Use-Pty=0 -o Acquire::Retries=3 install -y --no-install-recommends \
      "${missing[@]}" </dev/null >/dev/null
  ) 8>"$cache_dir/apt.lock" >&2
}

# cached DIR COMMAND...: unless DIR is complete, empties it and runs COMMAND there.
# Callers that want the same DIR wait for each other. Speaks on standard error only.
cached() {
  local directory=$1
  shift
  mkdir -p "${directory%/*}"
  (
    set -e
    flock 9
    [[ ! -e $directory/.complete ]] || exit 0
    rm -rf "$directory"
    mkdir "$directory"
    cd "$directory"
    "$@"
    touch .complete
  ) 9>"$directory.lock" >&2
}

# fetch_sources FOLDER PACKAGE...: unpacks each of Debian 12's source packages as FOLDER/PACKAGE.
# Source lists are seldom enabled, so this makes private ones from the Debian archives that the
# machine already uses.
fetch_sources() (
  mkdir -p "$1/lists/partial" "$1/cache" && cd "$1" || exit
  shift
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" -o "APT::Sandbox::User=$(id -un)")
  # shellcheck disable=SC2016  # apt expands these.
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
    'Created-By: Packages' 'Origin: Debian' 'Component: main' | sort -u >sources.list
  [[ -s sources.list ]] || die "apt knows no Debian archive; run apt-get update"
  "${apt[@]}" update || exit
  for package; do
    "${apt[@]}" source --download-only "$package/bookworm" &&
      dpkg-source -q -x "$package"_*.dsc "$package" || exit
  done
)

# Starts a command beside the script, which may have one at a time. If the script ends first, the
# command and its children are stopped. It has no terminal for sudo, so install its packages first.
in_background() {
  set -m
  "$@" </dev/null &
  background_pid=$!
  set +m
  trap 'kill -- "-$background_pid" 2>/dev/null || true' EXIT
}

# Returns the status of the command that in_background started.
wait_for_background() {
  local status=0
  wait "$background_pid" || status=$?
  trap - EXIT
  return "$status"
}
