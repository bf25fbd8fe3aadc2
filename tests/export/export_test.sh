#!/bin/bash
# SPDX-License-Identifier: MIT
# Exports a run of subject.c in every format, and reads each with the tool that it is meant for.
# Usage: export_test.sh TOOL SUBJECT CHECK...
set -euo pipefail
# shellcheck source=tests/checks/checks.sh
source "$(dirname "$0")/../checks/checks.sh"
export LC_ALL=C
# BOLT acts by the name that it is called by, which the links in /usr/bin spoil.
PATH=/usr/lib/llvm-19/bin:$PATH

tool=$1
untimed=$(realpath "$(dirname "$0")/../file/sample-v1.bts")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$2" subject

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# has FILE PATTERN...
has() {
  local pattern
  for pattern in "${@:2}"; do
    grep -aqE -- "$pattern" "$1" || { head -n 60 "$1"; fail "no /$pattern/ in $1"; }
  done
}

# refused PATTERN EXPORT-ARGUMENT...
refused() {
  local status=0
  "$tool" export "${@:2}" >output 2>said || status=$?
  ((status == 1 || status == 2)) || fail "export ${*:2} exited with $status"
  has said "$1"
  [[ ! -s output ]] || fail "export ${*:2} wrote something"
}

sum_of() {
  awk '{ sum += $NF } END { print sum }' "$1"
}

# In each track, time never goes back, and each slice ends under the name that it began with.
slices_nest() {
  jq -e '[.traceEvents[] | select(.ph == "B" or .ph == "E" or .s == "t")] | group_by(.tid) |
    length > 0 and all(.[]; (map(.ts) | . == sort) and
      (reduce (.[] | select(.ph != "i")) as $e ({depth: 0, names: {}};
        if $e.ph == "B" then .depth += 1 | .names[.depth | tostring] = $e.name
        elif .depth > 0 and .names[.depth | tostring] == $e.name then .depth -= 1
        else error("\($e) ends no slice") end) | .depth == 0))' "$1" >/dev/null ||
    fail "the slices in $1 do not nest"
}

# Runs a command with its output in ./output, and prints its largest resident size in kB.
peak_memory() {
  /usr/bin/time -f %M -o peak "$@" >output
  cat peak
}

check_bolt() {
  perf2bolt --pa -p bolt -o fdata subject >said 2>&1
  has said 'mismatching disassembled function contents: 0 ' 'unknown regions: 0 '
  has fdata '1 work [0-9a-f]+ 1 rare 0 0 100$' '1 work [0-9a-f]+ 1 often 0 0 900$' '1 at_exit 0 0 1$'
  llvm-bolt subject -o optimised -data=fdata -reorder-blocks=ext-tsp -reorder-functions=cdsort >said 2>&1
  has said ' [1-9][0-9]* out of [0-9]+ functions in the binary .* have non-empty execution profile'
  [[ $(./optimised) == 500500 ]] || fail "the optimised program does not work"
}

check_sample_profiles() {
  create_gcov --profiler=text --profile=autofdo --binary=subject --gcov=gcov -gcov_version=2
  dump_gcov -gcov_version=2 gcov >said
  has said '^often total:[0-9]+ head:900$' ': 100  rare:100$' ': 1000  leaf:1000$'
  # Entered from the C library.
  has said '^main total:[0-9]+ head:1$' '^at_exit total:[0-9]+ head:1$'
  llvm-profgen --binary=subject --unsymbolized-profile=llvm-profgen --format=text --output=samples
  has samples '^often:[0-9]+:900$' ': 100 rare:100$' '^at_exit:[0-9]+:1$'
}

offset_of() {
  objdump -F --disassemble="$1" subject | sed -n "s/.*<$1> (File Offset: 0x\(.*\)):\$/\1/p"
}

# Versions of AutoFDO that Debian lacks look each address up as an offset in the file.
check_autofdo_offsets() {
  local leaf handler
  leaf=$(offset_of leaf) handler=$(offset_of on_signal)
  has autofdo-offsets "^$leaf:1000$" "^$leaf-[0-9a-f]+:1000$" "^[0-9a-f]+->$leaf:1000$" \
    "^$handler->$handler:1$"
  "$tool" export trace --format autofdo >output 2>said
  cmp -s output autofdo-offsets || has said 'later versions need the format autofdo-offsets'
}

# Prints the two costs of each function, without thousands separators or percentages.
annotate() {
  callgrind_annotate --auto=no --threshold=100 "$@" callgrind 2>complaints |
    sed -E 's/\( *[0-9.]+%\)//g; s/,//g; s/ +/ /g; s/^ //'
  [[ ! -s complaints ]] || fail "callgrind_annotate: $(head -n 3 complaints)"
}

check_callgrind() {
  annotate >own
  annotate --inclusive=yes >inclusive
  annotate --tree=caller >callers
  has own "^[0-9]+ $branches PROGRAM TOTALS" '^3000 1000 .*:leaf '
  has callers '^3000 1000 < .*subject.c:work \(1000x\)'
  local sum
  sum=$(awk '/:(work|leaf|rare|often) \[/ { i += $1; b += $2 } END { print i, b }' own)
  has inclusive "^$sum .*subject.c:work "
}

check_drcov() {
  local id blocks base function address offset size module
  has drcov '^DRCOV VERSION: 2$' '^Module Table: version 2, count 3$'
  id=$(grep -a "$work/subject" drcov | cut -d, -f1)
  blocks=$(grep -a '^BB Table:' drcov | cut -d' ' -f3)
  (($(head -n 8 drcov | wc -c) + 8 * blocks == $(wc -c <drcov))) || fail "drcov's size is wrong"
  base=$(readelf -lW subject | awk '$1 == "LOAD" && !seen++ { print $3 }')
  tail -c $((8 * blocks)) drcov | od -An -v -tu2 -w8 | awk '{ print $1 + 65536 * $2, $3, $4 }' >blocks
  for function in leaf never; do
    address=0x$(nm subject | awk -v name=$function '$3 == name { print $1 }')
    while read -r offset size module; do
      if ((module == id && offset <= address - base && address - base < offset + size)); then
        echo "$function $size"
      fi
    done <blocks
  done >covered
  [[ $(<covered) == 'leaf 5' ]] || fail "drcov covers: $(<covered)"
}

check_stacks() {
  has folded ';main;work;leaf 1000$' ';main;work;rare 100$' ';main;raise.*;on_signal 1$'
  [[ $(sum_of folded) == "$branches" ]] || fail "folded loses branches"
  slices_nest perfetto
  jq -e '([.traceEvents[] | select(.ph == "B" and .name == "leaf")] | length == 1000)
      and ([.traceEvents[] | select(.args.end == "unwound")] | length >= 4)
      and any(.traceEvents[]; .name == "SIGUSR1")
      and (.otherData.clock | test("CLOCK_MONOTONIC"))' perfetto >/dev/null || fail "the slices are wrong"
  /usr/share/perl5/Devel/NYTProf/flamegraph.pl folded >flames 2>complaints
  [[ ! -s complaints ]] || fail "flamegraph.pl: $(<complaints)"
  has flames '<title>leaf \(1,000 samples'
}

check_size_limit() {
  local format
  "$tool" record -q --all -o deep -- ./subject deep >/dev/null
  for format in folded perfetto; do
    "$tool" export deep --format $format --max-size 0 -o whole.$format 2>said
    [[ ! -s said ]] || fail "without a limit: $(<said)"
    "$tool" export deep --format $format --max-size 100k -o small.$format 2>said.$format
    (($(wc -c <whole.$format) > 400000 && $(wc -c <small.$format) <= 100 * 1024)) ||
      fail "$format does not keep to the limit"
  done
  has said.folded 'recursions are folded, since'
  has small.folded ';main;dive;' ';main;work;leaf 1000$'
  has said.perfetto 'calls shorter than [0-9.]+ us are left out'
  slices_nest small.perfetto
  has small.perfetto '"name":"main"' 'us are left out'

  "$tool" export deep --format folded --max-size 3k -o tiny.folded 2>said
  has said 'stacks are cut at [0-9]+ frames'
  has tiny.folded ';\[deeper calls\] [0-9]+$'
  (($(wc -c <tiny.folded) <= 3072)) || fail "the cut stacks do not keep to the limit"
  [[ $(sum_of small.folded) == "$(sum_of whole.folded)" && $(sum_of tiny.folded) == "$(sum_of whole.folded)" ]] ||
    fail "a limit loses branches"
}

# slices FILE: prints an array of objects with name, start, length and depth.
slices() {
  jq '[.traceEvents[] | select(.ph == "B" or .ph == "E")] | group_by(.tid) | map(
    reduce .[] as $e ({open: [], done: []};
      if $e.ph == "B" then .open += [$e.ts]
      else .done += [{name: $e.name, cat: $e.cat, args: $e.args, start: .open[-1],
                      length: ($e.ts - .open[-1]), depth: (.open | length)}] | .open |= .[:-1]
      end) | .done) | add' "$1"
}

# timeline_has FILTER OPTION...: FILTER holds for the slices of ./napped.
timeline_has() {
  "$tool" export napped --format perfetto "${@:2}" -o timeline 2>said
  slices_nest timeline
  slices timeline | jq -e "$1" >/dev/null || fail "with '${*:2}', this does not hold: $1"
}

check_timeline() {
  "$tool" record -q --sched --last 4000 -o napped -- sleep 0.1
  local nap='map(select(.name == "clock_nanosleep" and .cat == "syscall"))[0]' start origin
  start=$("$tool" show napped --syscalls --format jsonl | jq 'select(.name == "clock_nanosleep").time_ns')
  timeline_has "($nap | .length >= 1e5 and .args.result == 0 and (.start * 1000 - $start | fabs) < 10)
    and any(.name == \"off CPU\" and .length > 9e4)" --from 0
  origin=$(jq '.traceEvents[0].ts' timeline)
  timeline_has 'all(.length >= 49999)' --min-duration 50ms
  has timeline 'calls shorter than 50000.000 us are left out'
  timeline_has "$nap and all(.cat or .depth == 1)" --depth 1
  has timeline 'calls below level 1 are left out'
  start=$(jq -n "($start / 1000 - $origin | floor) + 1000")
  timeline_has "$nap and all((.length - 2000 | fabs) < 0.01 or .name == \"off CPU\")" \
    --from "${start}us" --to "$((start + 2000))us"
  has timeline 'the first [0-9.]+ s are left out' 'all after [0-9.]+ s is left out'

  refused 'begins after the trace has ended.* s long' napped --format perfetto --from 1h
  refused 'ends before it begins' napped --format perfetto --from 2ms --to 1ms
  refused "'0x' is not a duration" napped --format perfetto --from 0x
  refused 'only perfetto takes' napped --format folded --depth 2
  refused 'no time marks' "$untimed" --format perfetto --to 1ms
  "$tool" export "$untimed" --format perfetto -o timeline 2>said
  slices_nest timeline
  has timeline 'synthetic clock'
}

check_track_of_each_thread() {
  "$tool" record -q --all -o threads -- ./subject exec in-thread
  "$tool" export threads --format perfetto -o tracks
  slices_nest tracks
  jq -e '[.traceEvents[] | select(.name == "thread_name") | .tid] | unique | length == 2' tracks >/dev/null ||
    fail "two threads share a track"
}

# Memory follows the code that ran, not the number of runs; and the counts still add up.
check_many_runs() {
  local runs view few many
  for runs in 25 75; do
    "$tool" record -q --all -o runs.$runs -- sh -c "for _ in \$(seq $runs); do ./subject; done" >/dev/null
  done
  for view in 'export --format callgrind' 'profile --top 0'; do
    # shellcheck disable=SC2086  # The view is several words.
    few=$(peak_memory "$tool" $view runs.25) many=$(peak_memory "$tool" $view runs.75)
    ((many - few < 60000)) || fail "$view: $few kB, and then $many kB"
  done
  has output ' 225000 +[0-9.]+ +75000 +75000 +leaf '
}

# Prints "FUNCTION COUNT" and "LINE COUNT" from the tracefile of one source, sorted for join.
counts_in() {
  sed -nE 's/^FNDA:([0-9]+),(.*)/\2 \1/p; s/^DA:([0-9]+),([0-9]+).*/\1 \2/p' "$1" | sort
}

# On an example of zlib's, for two runs. gcov and DWARF differ on whether some lines hold code.
check_lcov() {
  local source=/usr/share/doc/zlib1g-dev/examples/enough.c symbols
  gcc -O0 -g -o enough $source
  gcc -O0 --coverage -o instrumented $source
  for symbols in 12 20; do
    ./instrumented $symbols 3 8 >/dev/null
    "$tool" record -q --all -o enough.$symbols -- ./enough $symbols 3 8 >/dev/null
  done
  "$tool" export enough.12 enough.20 --format lcov -o ours.info
  lcov --quiet --capture --directory . --output-file theirs.info 2>complaints
  join <(counts_in ours.info) <(counts_in theirs.info) >both
  (($(wc -l <both) * 100 >= $(counts_in theirs.info | wc -l) * 98)) || fail "lines are missing"
  has both '^main 2 2$' '^[0-9]+ 0 0$'
  awk '$2 != $3 { print; differs = 1 } END { exit differs }' both || fail "gcov counts otherwise"
  genhtml --quiet --branch-coverage --output-directory html ours.info 2>complaints
  [[ ! -s complaints && -s html/index.html ]] || fail "genhtml: $(<complaints)"

  "$tool" export trace --format lcov -o optimised.info
  has optimised.info '^FNDA:0,never$' '^FNDA:900,often$' '^FNDA:4,dive$' \
    "^BRDA:$(grep -n 'round % 10' "$(dirname "$0")/subject.c" | cut -d: -f1),0,[01],100$"
  strip -g enough
  refused 'enough has no source lines; build it with -g' enough.12 --format lcov
  refused 'only lcov takes several traces' trace trace --format folded
  refused 'cannot read missing' trace missing --format lcov
}

check_choice_of_binary() {
  "$tool" export trace --format bolt --binary libc.so.6 >library
  has library "^F "
  expect_status 1 cmp -s library bolt
  "$tool" record -q --all -o wrapped -- env ./subject >/dev/null
  "$tool" export wrapped --format bolt 2>/dev/null | cmp - bolt

  cp subject renamed
  "$tool" record -q --all -o twice -- sh -c './subject; ./renamed' >/dev/null
  "$tool" export twice --format bolt --binary subject >doubled
  has doubled ' 1800( |$)'
  "$tool" profile twice --top 0 >said
  has said ' 1800 +subject.c:[0-9]+ +often'

  refused 'no code of /bin/sh ran; the trace has branches in .*subject' trace --format bolt --binary /bin/sh
  mkdir moved
  mv subject moved/
  "$tool" export trace --format bolt --binary moved/subject 2>/dev/null | cmp - bolt
  "$tool" export trace --format bolt --binary renamed 2>/dev/null | cmp - bolt
  refused 'subject is missing or has changed' trace --format autofdo -o autofdo
  [[ -s autofdo ]] || fail "a failed export destroyed the older one"
  cp /bin/true subject
  refused 'subject is not the build that was traced' trace --format bolt --binary subject
  mv moved/subject .
}

check_refusals() {
  refused "'pprof' is not one of perfetto," trace --format pprof
  refused 'trace is an input' trace --format folded -o ./trace
  refused '/dev/full: No space left' trace --format folded -o /dev/full
  refused 'subject is not a trace file' subject --format folded
  refused 'no thread 1' trace --format folded --thread 1
  "$tool" record -q --last 100 -o short -- ./subject >/dev/null
  "$tool" export short --format folded >output 2>said
  has said 'covers only the end of the run'
}

check_odd_names() {
  local program=$'a "b";\n\e[31m\xff' format
  objcopy --redefine-sym $'leaf=(1) l;e"a\nf\e\xff' subject "$program"
  "$tool" record -q --all -o odd -- "./$program" >/dev/null
  for format in perfetto folded callgrind; do
    "$tool" export odd --format $format -o $format
    expect_no_line $format '[^ -~]'
  done
  jq -r '.traceEvents[].name' perfetto >said
  has said '^\(1\) l;e"a$'
  has folded ';work;\(1\) l:e"a\\x0af\\x1b\\xff 1000$'
  annotate >own
  has own '^3000 1000 .*:\(1\) l;e"a'
}

"$tool" record -q --all -o trace -- ./subject >/dev/null
branches=$("$tool" show trace --format jsonl | grep -c '"type":"branch"')
for format in perfetto folded callgrind drcov bolt autofdo autofdo-offsets llvm-profgen; do
  "$tool" export trace --format $format -o $format
done
for check in "${@:3}"; do
  "check_$check"
  echo "$check: passed"
done
