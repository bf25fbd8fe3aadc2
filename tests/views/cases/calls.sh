# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

# Prints the subtree of a function without the counts, and with only the test program's functions.
subtree() {
  awk -v root="$1" '
    { depth = match($0, /[^ ]/); name = $1 }
    inside && depth <= inside { exit }
    !inside && name == root { inside = depth }
    inside && name ~ /^(after|yield|thrower|interrupted|exceptions|signals|(tail|long|jump|stack)_.*|.*_(handler|worker))$/ {
      line = substr($0, inside)
      sub(/  ([0-9]+ calls?|call not seen),.*/, "", line)
      print line
    }' out
}

case_control_flow() {
  record 0 --all -- "$programs/control_flow"
  view calls
  expect_same "tail_calls
  tail_middle
    tail_end (tail call)
      after
  after" "$(subtree tail_calls)"
  expect_same "long_jumps
  long_jumps
    long_jumps
      jump_out
  after" "$(subtree long_jumps)"
  expect_same "exceptions
  exceptions
    exceptions
      thrower
  after" "$(subtree exceptions)"
  expect_same "signals
  interrupted
    returning_handler (SIGTRAP handler)
      after
    jumping_handler (SIGTRAP handler)
  after" "$(subtree signals)"
  expect_same "stack_switches
  after" "$(subtree stack_switches)"
  expect_same "first_worker
  yield
  after" "$(subtree first_worker)"
  expect_same "second_worker
  yield
  tail_end
    after" "$(subtree second_worker)"
  expect 'thrower  1 call, .*1 unwound'
  expect ' shapes::square::area'
  expect_same 1 "$(grep -c '^ *main ' out)"
}

case_history_that_starts_mid_call() {
  record 0 --all -- "$programs/counted"
  view show --format jsonl
  record 0 --last "$(jq -s '[.[] | select(.type == "branch") | .from_symbol] |
                           index("inner") + 250' out)" -- "$programs/counted"
  view calls
  expect_same "main  call not seen
  outer  call not seen
    inner  call not seen
    inner  2 calls
  puts  1 call" "$(grep -A 4 '^ *main ' out | cut -d, -f1 | cut -c "$(awk '$1 == "main" { print index($0, $1) }' out)-")"
}

case_return_thunks() {
  record 0 --all -- "$programs/counted_thunks"
  view calls
  expect_same "$(sed -n 's/outer  1 call.*//p' out)" "$(sed -n 's/puts  1 call.*//p' out)"
  expect ' inner  7 calls'
}

case_runtime_and_depth() {
  record 0 --all -- "$programs/counted"
  view calls
  refute '@plt'
  view calls --runtime
  expect ' puts@plt  1 call'
  view calls --depth 1
  refute '^    '
}

case_retpolines_are_no_frames() {
  local compiler
  for compiler in 'clang-19 -mretpoline' \
    'gcc -mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none -Wl,-z,execstack'; do
    $compiler -O2 -g "$here/programs/indirect.c" -o program
    record 139 -- ./program
    view report
    expect_same 'handler dispatch main' "$(awk '/^ +#[012] /{print $2}' out | xargs)"
    expect 'call\* +dispatch +indirect.c:[0-9]+ +-> handler$'
    refute 'thunk|retpoline'
    view calls
    expect '^ +handler  3 calls'
    refute 'thunk|retpoline'
  done
}

case_stack_trampolines_add_up() {
  gcc -O1 -g -Wl,-z,execstack "$here/programs/indirect.c" -o program
  record 0 --all -- ./program nested
  view calls
  expect 'add.* 100 calls'
  expect 'multiply.* 100 calls'
  expect_same 2 "$(grep -c '\[stack\]' out)"
}
