# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# The ABI of a library as a list of facts, and the comparison of two lists. Needs common.sh.
# shellcheck disable=SC2154  # common.sh sets build_dir and project_root.

# list_abi LIBRARY HEADER...
list_abi() (
  set -euo pipefail
  library=$1
  shift
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT

  # Types come from the headers alone: the library holds only those that it happens to use.
  mkdir -p "$work/include/bts"
  cp "$@" "$work/include/bts"
  printf '#include <bts/%s>\n' "${@##*/}" |
    c++ -std=c++20 -g -fno-eliminate-unused-debug-types -femit-class-debug-always -shared -fPIC \
      -I"$work/include" -o "$work/types.so" -x c++ -

  # Weak functions are inline ones, of which each user has a copy.
  nm -D --defined-only "$library" | awk '$2 != "W" && $2 != "A" { print $3 }' >"$work/symbols"
  {
    objdump -p "$library" | awk '$1 == "SONAME" { print $1, $2 }'
    sed 's/^/symbol /' "$work/symbols"
    "$build_dir/bin/describe_abi" "$work/include/" "$work/types.so" "$library" |
      awk -F '[ @]' 'NR == FNR { exported[$1]; next } $1 != "function" || $2 in exported' \
        "$work/symbols" -
  } | c++filt | sed -f "$project_root/tests/abi/shorten.sed" | LC_ALL=C sort -u
)

list_libbts_abi() {
  list_abi "$build_dir/lib/libbts.so" "$project_root"/libbts/include/bts/* \
    "$project_root/kernel/uapi/ptrace_bts.h"
}

# compare_abi BASELINE CURRENT: fails if a fact no longer holds.
compare_abi() {
  local broken
  [[ -s $1 ]] || die "the baseline $1 is empty"
  broken=$(LC_ALL=C comm -23 "$1" "$2")
  [[ -n $broken ]] || return 0
  printf 'No longer true:\n%s\n\nNew:\n%s\n' "$broken" "$(LC_ALL=C comm -13 "$1" "$2")" >&2
  return 1
}
