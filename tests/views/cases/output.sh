# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

case_jsonl() {
  record 0 --all -- "$programs/counted"
  view show --format jsonl
  jq -es 'all(.type and .tid) and (map(select(.type == "branch")) |
          all(.from + .to | test("^(0x[0-9a-f]+){2}$")) and all(.kind) and
          (map(select(.from_symbol == "inner" and .kind == "conditional")) | length == 693))' out >/dev/null
  expect_same thread_ended "$(head -n 1 out | jq -r .type)"
  tac out >reversed
  view show --format jsonl --oldest-first
  cmp out reversed
  view show --format jsonl --oldest-first --last 5
  expect_same "$(grep '"branch"' reversed | tail -n 5)" "$(grep '"branch"' out)"
}

case_nested_loops_fold() {
  record 0 --all -- "$programs/counted"
  view show --module counted --oldest-first
  expect "[0-9]  loop +outer +$(at counted.c 'outer loop') +x 6"
  expect "\| loop +inner +$(at counted.c 'inner loop') +x 99"
  view show --function inner --no-fold
  expect_same 693 "$(grep -c ' cond ' out)"
}

case_filters() {
  record 139 -- "$programs/crashes" unloaded "$programs/first.so"
  view show --format jsonl --function 'unloa*' --last 1
  local tid
  tid=$(jq -r 'select(.from_symbol == "unload") | .tid' out)
  view show --format jsonl --thread "$tid"
  expect_same "$tid" "$(jq .tid out | sort -u)"
  view show --function no_such_function
  expect 'no branch matches' err
  expect_status 1 btstrace show trace --thread 1 2>err
  expect "has no thread 1.*$tid" err
}

case_profile() {
  record 0 --all -- "$programs/counted"
  view profile --top 0
  expect ' 700 +7  inner +counted$'
  expect " 700  $(at counted.c bump) +bump$"
  expect "^ +693 .* cond +inner \($(at counted.c 'inner loop')\)"
  expect '^ +693  (bump|inner) \(counted.c'
  refute 'only the end|No instructions'
  record 0 --last 100 -- "$programs/counted"
  view profile
  expect 'only the end of the run'
}

case_hostile_names() {
  local name=$'a "b"\e[31m\t\xff\xc2\x9b\xe2\x80\xae\xc3\xa9' subcommand
  objcopy --redefine-sym "notify=$name" "$programs/crashes" "$name"
  record 139 -- "./$name" null-call
  cp err all
  for subcommand in show report calls 'profile --top 0' verify 'show --format jsonl'; do
    # shellcheck disable=SC2086
    view $subcommand
    cat out err >>all
  done
  expect_same $'a "b"\e[31m\t\\xff\xc2\x9b\xe2\x80\xae\xc3\xa9' \
    "$(jq -rs 'map(select(.to == "0x0"))[0].from_symbol' out)"
  rm "$name"
  view show
  cat out err >>all
  grep -qF 'a "b"\x1b[31m\x09\xff\u009b\u202eé' all
  iconv -f UTF-8 -t UTF-8 all >/dev/null
  LC_ALL=C refute $'[\x01-\x09\x0b-\x1f]|\xc2\x9b|\xe2\x80\xae' all
}

on_terminal() {
  TERM=xterm script -qec "$(printf '%q ' "$build/bin/btstrace" "$@")" /dev/null </dev/null >out
}

case_terminal() {
  record 0 -- "$programs/counted"
  view show
  refute $'\e'
  PAGER='sed s/^/paged:/' on_terminal show trace --last 5
  expect $'^paged:.*\e\\[33m'
  PAGER='sed s/^/paged:/' NO_COLOR=1 on_terminal show trace --last 5 --no-pager
  refute $'paged:|\e'
  PAGER='sed s/^/paged:/' on_terminal show trace --last 5 --format jsonl
  refute $'paged:|\e'
  PAGER=no-such-pager on_terminal show trace --last 5
  expect 'newest first'
  PAGER=true on_terminal show trace --no-fold
}

case_full_disk() {
  record 0 -- "$programs/counted"
  expect_status 1 btstrace show trace >/dev/full 2>err
  expect 'cannot write the output: No space left' err
}
