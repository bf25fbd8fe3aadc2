# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

# Prints what each view and export makes of a trace, warnings included.
all_views() {
  local command
  for command in report 'show --format jsonl' calls 'profile --top 0' 'verify --strict' \
    'export --format callgrind' 'export --format folded' 'export --format autofdo'; do
    # shellcheck disable=SC2086  # The command is several words.
    btstrace $command "$@" 2>&1 || fail "$command failed"
  done
}

# Packs ./trace, takes away ./files, and compares the views. An empty sysroot hides the libraries.
expect_same_views_without_files() {
  mkdir -p empty
  all_views trace >before
  btstrace pack trace -o packed 2>said || fail "$(<said)"
  rm -r files
  all_views packed --sysroot empty >after
  sed -i 's/^\(To step backwards: .*\) packed$/\1 trace/' after
  diff -u before after | head -n 40 >&2
  cmp -s before after || fail "the views differ"
}

# The ring is too short for the stack, so that main is known only by unwinding.
case_stack_and_separate_debug_file() {
  mkdir files
  gcc -O1 -g -o files/program "$here/programs/three_frames.c"
  cp files/program files/twin
  (cd files && dwz -m common.debug -M common.debug program twin)
  objcopy --only-keep-debug files/program files/program.debug
  objcopy --strip-all --add-gnu-debuglink=files/program.debug files/program
  record 139 --last 2 -- files/program
  expect_same_views_without_files
  expect "$(at three_frames.c fault)" after
  expect 'added .*/common.debug$' said
  expect 'added .*/libc.so.6$' said
}

case_split_units_and_no_build_id() {
  mkdir files
  gcc -O1 -g -gsplit-dwarf -Wl,--build-id=none -o files/program "$here/programs/three_frames.c"
  record 139 --last 200 -- files/program
  expect_same_views_without_files
  expect '"function":"poke"' after
}

case_jit_names_and_unloaded_libraries() {
  mkdir files
  cp "$programs"/{changing_code,first.so,second.so} files
  record 0 --all -- files/changing_code turns files/first.so files/second.so
  expect_same_views_without_files
  expect second_work after

  record 0 -- "$programs/changing_code" jit
  rm "$(<out)"
  btstrace pack trace 2>said
  view show
  expect 'count down'
}

case_in_place_and_again() {
  local size
  mkdir files
  cp "$programs/counted" files
  record 0 -- files/counted
  mv files elsewhere
  btstrace pack trace 2>said
  expect 'cannot open .*/files/counted' said
  btstrace pack trace --debug-dir elsewhere 2>said
  expect_same 'btstrace: added elsewhere/counted' "$(grep added said)"
  size=$(wc -c <trace)
  btstrace pack trace 2>said
  refute 'added|warning' said
  (($(wc -c <trace) < size + 100)) || fail "packing again made the trace grow"
  rm -r elsewhere
  view show --function inner
  expect "$(at counted.c 'inner call')"
}

case_damage_is_still_told() {
  record 0 --all -- "$programs/counted"
  truncate --size=-10 trace
  btstrace pack trace 2>said
  expect 'truncated' said
  view show
  expect 'before it was packed: .*truncated' err

  printf 'changed!' | dd of=trace bs=1 seek=$(($(wc -c <trace) / 2)) conv=notrunc status=none
  view profile
  expect 'the packed file .* is damaged' err
}

case_refusals() {
  record 0 -- "$programs/counted"
  cp trace kept
  if btstrace pack trace -o missing/packed 2>said; then fail "it wrote to no folder"; fi
  expect 'missing/packed.*No such file' said
  if btstrace pack "$programs/counted" -o trace 2>said; then fail "it packed a program"; fi
  expect 'is not a trace file' said
  cmp trace kept
}

case_temporary_program_that_is_gone_by_the_end() {
  cp "$programs/failures" passing
  TMPDIR=$PWD record 0 -- sh -c './passing handler; rm passing'
  view report
  expect_early "NULL pointer, in store \\($(at failures.cpp store)\\)"
  view verify --strict
}
