#!/bin/bash
# SPDX-License-Identifier: MIT
# scripts/vm keeps its promises, from a checkout under /tmp.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
checkout=$(mktemp -d /tmp/vm-test.XXXXXX)
trap 'rm -rf "$checkout"' EXIT
cp -r "$root"/{Kbuild,kernel,scripts} "$checkout"
cd "$checkout"

# expect STATUS WORDS_ON_STANDARD_ERROR ARGUMENT...
expect() {
  local wanted=$1 words=$2 status=0
  shift 2
  scripts/vm "$@" >out 2>err || status=$?
  if ((status != wanted)) || ! grep -q -- "$words" err; then
    echo "scripts/vm $*: status $status, wanted $wanted and '$words' in:"
    cat err
    exit 1
  fi
}

# shellcheck disable=SC2016  # The guest expands these.
expect 3 'Read-only file system' -- sh -c \
  'printf "%s\n" "$1" "$PWD"; cat /bin/cat; touch made /usr/made; sleep 1000 & exit 3' sh "a 'b' \$c"
cmp out <(printf '%s\n' "a 'b' \$c" "$(pwd -P)" && cat /bin/cat)
[[ ! -e made ]]

expect 125 'reported a fault' -- sh -c 'echo "<2>WARNING: planted" >/dev/kmsg'
expect 124 'did not finish' --timeout 1 -- sleep 1000
expect 125 "no kernel '5.4'" --kernel 5.4 -- true
