# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

verified() {
  record 0 --all -- "$@"
  view verify --strict
  expect '^ok: checked [1-9][0-9]* branches in .*, found 0 breaks$'
}

case_small_programs() {
  local name
  for name in branch_forms signals threads fork self_modifying; do
    record 0 --all -- "$build/tests/programs/$name"
    view verify
    expect '^ok: checked [1-9]'
  done
}

case_static_program() {
  verified "$programs/counted_static"
}

case_32_bit_program() {
  local source_name=${source_name/translate/step}
  verified "$programs/counted_32"
  view calls --runtime
  expect ' inner  7 calls'
  expect ' puts@plt  1 call'
  refute 'stack switch'
}

case_ls() {
  verified ls /
}

case_pipeline() {
  verified sh -c 'seq 2000 | sort -r | gzip | gzip -d | tail -n 1'
}

case_control_flow() {
  verified "$programs/control_flow"
}

case_jit() {
  record 0 --all -- "$programs/changing_code" jit
  rm "$(<out)"
  view verify --strict
}

case_libraries_that_take_turns() {
  verified "$programs/changing_code" turns "$programs/first.so" "$programs/second.so"
}

case_wrapped_ring() {
  record 0 --last 500 -- "$programs/counted_static"
  view verify --strict
  expect '^ok: checked 500 branches'
}

case_one_removed_record() {
  record 0 --all -- "$programs/counted_static"
  view show --format jsonl --function inner
  local call
  call=$(jq -s '[.[] | select(.kind == "call")][3].seq' out)
  "$programs/drop_record" trace "$call" shorter
  expect_status 1 btstrace verify shorter >out
  expect "^break in thread .* at record $call: "
  expect '^failed: .*found 1 break$'
}

case_missing_code_is_no_pass() {
  cp "$programs/counted_static" program
  record 0 -- ./program
  rm program
  expect_status 1 btstrace verify trace >out 2>err
  expect 'not checked for want of their code'
}
