# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

# The functions that calls led to, in order, among those that match a regular expression.
called() {
  view show --format jsonl --oldest-first "${@:2}"
  jq -r --arg names "$1" 'select(.kind == "call") | .to_symbol // "" | select(test($names))' out |
    paste -sd ' '
}

build_id() {
  readelf -n "$1" | sed -n 's/.*Build ID: //p'
}

has_lines() {
  view show --function inner "$@"
  expect "call +outer +$(at counted.c 'inner call') +-> inner"
}

# Records ./program, which is stripped, and leaves its debug information in ./kept/program.debug.
record_stripped() {
  mkdir kept
  objcopy --only-keep-debug --compress-debug-sections "$programs/counted" kept/program.debug
  objcopy --strip-all "$@" "$programs/counted" program
  record 0 -- ./program
}

case_libraries_that_take_turns() {
  record 0 --all -- "$programs/changing_code" turns "$programs/first.so" "$programs/second.so"
  expect_same "first_work second_work first_work" "$(called '^(first|second)_work$')"
  expect_same 1 "$(jq -s '[.[] | select(.to_symbol // "" | test("^(first|second)_work$")) |
                           select(.kind == "call") | .to] | unique | length' out)"
  refute ambiguous
  view profile --top 0
  expect ' 2  first_work +first.so'
}

case_exec() {
  record 0 --all -- "$programs/changing_code" exec "$programs/counted"
  expect_same "main main outer" "$(called '^(main|outer)$')"
}

case_jit_names() {
  record 0 --all -- "$programs/changing_code" jit
  rm "$(<out)"
  expect_same "count down old_version new_version" "$(called '^count down|_version$')"
  expect_same "new_version old_version" \
    "$(jq -r 'select(.ambiguous) | .from_symbol | select(. != null and . != "main")' out |
      grep _version | sort -u | paste -sd ' ')"
  view show
  expect 'loop +count down +0x[0-9a-f]+ +x 4$'
}

case_vdso() {
  record 0 -- "$programs/changing_code"
  view show --module '[vdso]'
  expect '-> (__vdso_)?clock_gettime$'
  expect '\[vdso\]\+0x'
}

case_memfd() {
  record 0 --all -- "$programs/changing_code" memfd "$programs/first.so"
  view verify --strict
  view show --module 'memfd:copy*'
  expect 'loop +first_work +library.c:[0-9]+ +x [34]'
}

case_program_in_a_memfd() {
  local program
  objcopy --remove-section .note.gnu.build-id "$programs/counted" without_id 2>err
  for program in "$programs/counted" without_id; do
    record 0 -- "$programs/changing_code" memfd-exec "$program"
    has_lines
  done
}

case_code_moved_to_huge_pages() {
  local linker
  echo 'const char more_than_a_page[8192] = {1};' >padding.c
  for linker in bfd gold lld; do
    gcc -O1 -g -fno-inline -fuse-ld=$linker -o program "$here/programs/changing_code.c"
    gcc -O1 -g -fuse-ld=$linker -shared -DWORK=first_work -o first.so "$here/programs/library.c" padding.c
    record 0 --all -- ./program moved ./first.so
    expect_same "move_own_code call_moved_library first_work" "$(called '^move_|_moved_|first_work')"
    expect '"to_symbol":"first_work".*library.c'
    expect_same 0 "$(jq -s 'map(select(.from_module == "[anonymous]")) | length' out)"
    view verify --strict
  done
}

# The program and its JIT map are in a /tmp of their own, which is gone when the trace is read.
case_another_namespace() {
  # shellcheck disable=SC2016  # For the inner shell.
  record 0 -- unshare --user --map-root-user --mount --pid --fork sh -ec '
    exec 3<"$0"
    mount -t tmpfs none /tmp
    cat <&3 >/tmp/contained
    chmod +x /tmp/contained
    exec /tmp/contained jit' "$programs/changing_code"
  expect '^/tmp/perf-1.map$'
  expect_same "main count down" "$(called '^(main|count down)$' --module contained)"
  expect 'changing_code.c'
  refute 'contained' err
}

case_file_deleted_while_mapped() {
  cp "$programs/first.so" gone.so
  record 0 --all -- "$programs/changing_code" deleted ./gone.so
  view verify --strict
}

case_children_share_a_deleted_file() {
  local library=/usr/lib/x86_64-linux-gnu/libm.so.6
  cp "$library" gone.so
  record 0 -- "$programs/changing_code" forks ./gone.so
  (($(wc -c <trace) < $(wc -c <"$library"))) || fail "the code is saved more than once"
}

case_program_of_a_thread_born_after_an_unloading() {
  record 139 -- "$programs/crashes" unloaded later-thread "$programs/first.so"
  view show --format jsonl --function notify_from_thread
  view export --format bolt --thread "$(jq -s '.[0].tid' out)"
  expect 'describes .*/crashes;' err
}

case_changed_file_without_build_id() {
  objcopy --remove-section .note.gnu.build-id "$programs/counted" program 2>err
  record 0 -- ./program
  objcopy --strip-debug program 2>err
  view verify --strict
  objcopy --remove-section .note.gnu.build-id "$programs/crashes" program 2>err
  view show
  expect 'program has changed .*its code differs' err
  refute crashes.c
}

case_function_filter_takes_clones() {
  objcopy --strip-debug --redefine-sym inner=inner.constprop.0 "$programs/counted" program
  record 0 -- ./program
  view show --function inner
  expect 'call +outer .*-> inner.constprop.0'
}

case_image_in_a_larger_file() {
  { head -c 8192 /dev/zero && cat "$programs/embedded.so"; } >bundle
  record 0 -- "$programs/changing_code" embedded bundle
  view show --module bundle
  expect 'ret +embedded_work +library.c:[0-9]+'
  view verify --strict
}

case_plt_entries() {
  local name
  for name in counted counted_ibt; do
    record 0 --all -- "$programs/$name"
    expect_same "puts@plt" "$(called '^puts' --module "$name")"
  done
}

case_inlined_frames() {
  record 0 -- "$programs/inlined"
  view show --format jsonl --function choose
  expect_same "choose pick" "$(jq -rs '[.[] | .from_inlined // empty][0] | map(.function) |
                                     join(" ")' out)"
  view show
  expect 'choose \[in pick\]'
}

case_stripped_file() {
  record_stripped
  view show --module program
  expect 'loop +program\+0x[0-9a-f]+ +program\+0x[0-9a-f]+ +x 99'
  view calls
  expect 'program\+0x[0-9a-f]+  7 calls'
}

case_debug_file_by_build_id() {
  record_stripped
  local id
  id=$(build_id program)
  mkdir -p "debug/.build-id/${id:0:2}"
  mv kept/program.debug "debug/.build-id/${id:0:2}/${id:2}.debug"
  has_lines --debug-dir debug
  rm program
  view show --debug-dir debug --function inner
  expect "outer +$(at counted.c 'inner call') +-> inner"
}

case_debug_link() {
  record_stripped --add-gnu-debuglink=kept/program.debug
  has_lines --debug-dir kept
  mv kept .debug
  has_lines
  objcopy --only-keep-debug "$programs/crashes" .debug/program.debug
  view show
  expect 'belongs to another build' err
  refute 'crashes.c|counted.c'
}

case_debug_link_without_build_id() {
  objcopy --remove-section .note.gnu.build-id "$programs/counted" program 2>err
  objcopy --only-keep-debug program program.debug 2>err
  objcopy --strip-all --add-gnu-debuglink=program.debug program 2>err
  record 0 -- ./program
  has_lines
  echo >>program.debug
  view show
  refute counted.c
}

case_shared_debug_information() {
  cp "$programs/inlined" program
  cp "$programs/inlined" twin
  dwz -m common.debug -M common.debug program twin
  record 0 -- ./program
  view show
  expect 'choose \[in pick\]'
  rm common.debug
  mkfifo common.debug
  view show
  expect 'cannot find common.debug' err
  expect 'inlined.c:[0-9]+'
}

case_debuginfod_only_when_asked() {
  record_stripped
  mkdir -p "server/buildid/$(build_id program)"
  mv kept/program.debug "server/buildid/$(build_id program)/debuginfo"
  export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache
  view show
  refute counted.c
  [[ ! -e cache ]] || fail "the client ran unasked"
  has_lines --debuginfod
  mv program "server/buildid/$(build_id program)/executable"
  view verify --strict --debuginfod
}

case_sysroot() {
  cp "$programs/counted" program
  record 0 -- ./program
  mkdir -p "root$PWD"
  mv program "root$PWD/"
  view show
  expect 'cannot open .*/program: No such file' err
  expect 'program\+0x'
  has_lines --sysroot root
}

case_changed_file() {
  cp "$programs/counted" program
  record 0 -- ./program
  cp "$programs/crashes" program
  view show
  expect "program has changed .*was $(build_id "$programs/counted")" err
  refute 'crashes.c|counted.c'
  expect 'program\+0x'
}
