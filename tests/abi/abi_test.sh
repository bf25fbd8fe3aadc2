#!/bin/bash
# SPDX-License-Identifier: MIT
# abi_test.sh CHECK: holds this build to one of the promises, for each archive in releases/.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tests/install/common.sh
source "$here/../install/common.sh"
# shellcheck source=tests/abi/abi.sh
source "$here/abi.sh"
library=$build_dir/lib/libbts.so

# A program that was built against the release runs with this library.
check_symbols_and_types() {
  local report=$build_dir/tests/abi/$1.changes exported
  exported=$(nm -DC --defined-only "$library")
  expect "the private symbols (see BTS_LOCAL in bts/export.h)" "" \
    "$(awk '$2 != "W" && /^[^(]*(::implementation::|std::)/' <<<"$exported")"
  gather_headers "$project_root" include
  check_padding
  changes_since "$PWD/$1" "$library" "$PWD/include" >"$report"
  diff -u "$here/releases/$1.changes" "$report" ||
    die "the ABI has changed since $1: see 'The ABI' in docs/development.md"
}

# A field that was added there would not change the struct's size.
check_padding() {
  printf '#include <bts/%s>\n' bts.h ptrace_bts.h | cc -I include -Wpadded -fsyntax-only -x c - 2>padding
  expect "the C structs that end in padding" "" "$(awk '/padding struct size/' padding)"
}

check_examples() {
  c++ -std=c++20 -I "$1/include" "$1/examples/debugger.cpp" -o debugger \
    -L "$build_dir/lib" -Wl,-rpath,"$build_dir/lib" -lbts
  cc -I "$1/include/bts" -I "$1/include" "$1/examples/requests.c" -o requests
  "$here/../install/examples_test.sh" "$PWD" step translate
  "$project_root/scripts/vm" -- \
    env BTS_BUILD_DIR="$build_dir" "$here/../install/examples_test.sh" "$PWD" trap
}

check_traces() {
  local trace
  build_dumper "$1/include" "$build_dir/lib"
  for trace in "$1"/traces/*.bts; do
    ./dump_trace "$trace" >dumped
    diff -u "${trace%.bts}.txt" dumped | head -n 40 || die "$trace no longer reads the same"
  done
}

for archive in "$here"/releases/*.tar.xz; do
  tar -xf "$archive"
  "check_$1" "$(basename "$archive" .tar.xz)"
done
