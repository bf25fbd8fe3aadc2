#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: gdb_suite.sh BTSTRACE DIRECTORY [SOURCE]
# Runs GDB's own gdb.btrace tests, from Debian's gdb-source, against the stub.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/lib/common.sh
source "$here/../../scripts/lib/common.sh"
need_packages dejagnu gdb gdb-source xz-utils
# shellcheck source=tests/gdb/common.sh
source "$here/common.sh"
suite=$cache_dir/gdb-testsuite-$(dpkg-query -W -f '${Version}' gdb-source)

unpack_suite() {
  [[ -d $suite ]] && return
  mkdir -p "$cache_dir"
  local partial
  partial=$(mktemp -d "$suite.XXXXXX")
  tar -C "$partial" -xf /usr/src/gdb.tar.xz --strip-components 2 --wildcards \
    '*/gdb/testsuite/'{boards,config,gdb.btrace,gdb.xml,lib}
  mv -T "$partial" "$suite" || rm -rf "$partial"
}

# run_files BOARD FILE...
run_files() {
  local board=$1 triplet=x86_64-pc-linux-gnu
  shift
  mkdir "$scratch/$board"
  cd "$scratch/$board"
  printf 'set %s "%s"\n' srcdir "$suite/testsuite" tool gdb enable_libctf no \
    host_triplet "$triplet" build_triplet "$triplet" target_triplet "$triplet" >site.exp
  echo "source $suite/testsuite/lib/append_gdb_boards_dir.exp" >>site.exp
  runtest --target_board "$board" GDB="$(command -v gdb)" \
    GDBSERVER="$btstrace serve --source $source_name" \
    INTERNAL_GDBFLAGS='-nw -nx -iex "set height 0" -iex "set width 0"' "${@/#/gdb.btrace/}" || true
  cat gdb.sum >>"$scratch/summary"
}

# A stub that can't record makes every file UNSUPPORTED and none FAIL, so passes are counted.
count_passes() {
  sed -n 's|^PASS: gdb.btrace/\([^:]*\):.*|\1|p' "$scratch/summary" | sort | uniq -c |
    awk '{ print $2, $1 }'
}

unpack_suite
grep -v '^#' "$here/gdb_suite_passes.txt" >"$scratch/expected"
mapfile -t files < <(awk '$1 != "multi-inferior.exp" { print $1 }' "$scratch/expected")
run_files native-gdbserver "${files[@]}"
run_files native-extended-gdbserver multi-inferior.exp
[[ -z ${BTS_KEEP_LOGS:-} ]] || cp -r "$scratch/." "$BTS_KEEP_LOGS"

expect_no_line "$scratch/summary" '^(FAIL|ERROR|UNRESOLVED|UNSUPPORTED|UNTESTED|KFAIL|XFAIL)'
count_passes | diff "$scratch/expected" - || fail "the numbers of passes differ"
awk '{ total += $2 } END { print total, "passes in", NR, "files" }' "$scratch/expected"
