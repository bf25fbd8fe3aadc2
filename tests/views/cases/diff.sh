# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

build_two_ways() {
  gcc -O0 -g -pthread "$@" -o program "$here/programs/two_ways.c"
}

# record_way LETTER STATUS [OPTION...]: leaves the trace in a file named LETTER.
record_way() {
  WAY=$1 record "$2" "${@:3}" -- ./program
  mv trace "$1"
}

# compare STATUS A B: leaves the output in ./out and ./err.
compare() {
  local status=0
  btstrace diff "$2" "$3" >out 2>err || status=$?
  ((status == $1)) || fail "diff exited with $status, not $1" "$(cat out err)"
}

case_what_is_no_difference() {
  local linking
  for linking in -Wl,-z,lazy -static; do
    build_two_ways $linking
    record_way A 0 --all
    record_way z 0 --all
    compare 0 A z
    expect '^The runs took the same path: [0-9]+ branches in 3 threads'
  done
  build_two_ways
  record_way A 0 --all
  LD_BIND_NOW=1 record_way z 0 --all
  compare 0 A z
  record_way s 0 --all
  compare 0 A s
}

case_each_way_to_part() {
  build_two_ways
  record_way a 0 --all
  record_way b 0 --all
  compare 1 a b
  expect "^The runs part at decide \($(at two_ways.c decision)\)"
  expect '^ *a +went to decide '
  expect '^ *b +went straight on'
  expect '#1 +main '
  expect_same $'Only b ran:\n  unusual' "$(sed -n '/^Only/,$p' out)"
  compare 1 b a
  expect "^The runs part at decide \($(at two_ways.c decision)\)"

  record_way i 0 --all
  compare 1 a i
  expect "^The runs part at decide \($(at two_ways.c 'indirect call')\)"
  expect '^ *a +went to usual '
  expect '^ *i +went to unusual '

  record_way c 139 --all
  compare 1 a c
  expect '^ *c +was killed by SIGSEGV'
  expect "#0 +decide +$(at two_ways.c crash)"

  record_way t 0 --all
  compare 1 a t
  expect '^The runs part at count_to '
  refute 'Other threads|^Only'
}

case_rings_that_wrapped() {
  build_two_ways
  record_way a 0 --last 3000
  record_way b 0 --last 2000
  record_way z 0 --all
  compare 1 a b
  expect "^The runs part at decide \($(at two_ways.c decision)\)"
  expect 'A ring has wrapped'
  compare 0 z a
  expect 'A ring has wrapped'
}

case_trouble() {
  build_two_ways
  record_way a 0 --all
  compare 2 a missing
  expect 'cannot read missing' err
  compare 2 program a
  expect 'program is not a trace file' err

  btstrace pack a 2>err
  build_two_ways -O1
  record_way z 0 --all
  compare 1 a z
  expect 'different builds of program'
  record 0 --all -- "$programs/counted"
  compare 1 a trace
  expect 'Only a has thread'
}
