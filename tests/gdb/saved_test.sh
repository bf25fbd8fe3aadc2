#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: saved_test.sh BTSTRACE PROGRAMS SOURCE NAME
# Runs the function test_NAME: GDB on trace files.
# shellcheck disable=SC2016  # The dollar signs are for GDB.
# shellcheck source=tests/gdb/common.sh
source "$(dirname "$0")/common.sh"
programs=$PWD
cd "$scratch"
ulimit -S -c 0

# record PROGRAM ARG...: into run.bts.
record() {
  "$btstrace" record --source "$source_name" -o run.bts -- "$@" &>report || true
  [[ -s run.bts ]] || fail "nothing was recorded: $(cat report)"
}

# Runs each argument as a command, with the words of `opening` given to `btstrace gdb`.
opening=(run.bts)
debug() {
  set_commands "$@"
  "$btstrace" gdb "${gdb_words[@]}" "${opening[@]}" &>"$scratch/gdb" </dev/null || true
  expect_no_line gdb 'internal-error|Remote failure'
}

test_both_ways() {
  record "$programs/calls"
  debug 'print $_siginfo.si_signo' reverse-stepi backtrace 'record function-call-history -' 'break twice' \
    reverse-continue backtrace reverse-step delete reverse-continue 'tbreak fire' continue continue \
    continue 'info record'
  expect_lines gdb '^0x0+ in \?\?' '= 11$' 'in fire \(\)' '^#1 .* main ' '[0-9]+.twice$' '[0-9]+.fire$' \
    '^Breakpoint 1, twice' '^#2 .* main .*calls.c:20$' '^accumulate' 'No more reverse' '^_start' \
    'breakpoint 2, fire' 'No more reverse' 'No more reverse' '^0x0+ in \?\?' '\(0 gaps\)'
}

test_command_in_report() {
  local name command
  record sh -c "$programs/calls; $programs/eventful; true"
  for name in run.bts 'two words' $'it\'s\n$(false)\e'; do
    [[ -e $name ]] || cp run.bts "$name"
    command=$("$btstrace" report "$name" | sed -n '$s/^To step backwards: btstrace //p')
    eval "opening=(${command#gdb })"
    debug reverse-stepi
    expect_lines gdb "Reading symbols from .*/$("$btstrace" report --format json run.bts | jq -r '.threads[0].name')\."
  done
  record "$programs/counter"
  "$btstrace" report run.bts >calm
  expect_no_line calm 'btstrace gdb'
}

test_program_32() {
  source_name=step
  record "$programs/calls_32"
  debug reverse-stepi backtrace 'print sizeof $pc'
  expect_lines gdb 'in fire \(\)' '^#1 .* main ' '= 4$'
}

test_threads_and_libraries() {
  record "$programs/eventful"
  debug backtrace 'info sharedlibrary' 'info threads' 'thread 2' 'break brief' reverse-continue backtrace \
    'record goto end' 'thread 3' 'break sleeper' reverse-continue 'monitor history 1' 'monitor history 1 1'
  expect_lines gdb '^#0 .* crash ' '^#1 .* main \(argc=1,' 'Yes .*/libc\.so\.6$' '^\* 1 .*"eventful"' \
    '^  2 ' '^  3 .*"sleeper"' 'hit Breakpoint 1, brief' '^#1 .* start_thread' 'hit Breakpoint 2, sleeper' \
    '^thread [0-9]+ \(eventful\)' ' call +main .*-> crash$' '^no such thread$'
  expect_no_line gdb 'warning|corrupted'
}

test_stacks_of_all_threads() {
  record "$programs/eventful"
  debug 'thread apply all backtrace'
  expect_lines gdb '^Thread 3 ' '^#.* sleeper ' '^#.* start_thread ' '^#.* clone3? ' '^Thread 2 ' '^#.* clone3? ' \
    '^Thread 1 ' '^#1 .* main '
  expect_no_line gdb 'Backtrace stopped'
}

# The file has the values that the variables started with.
test_nothing_made_up() {
  record "$programs/eventful"
  debug 'print motto' 'print changed' 'print mine' 'print $xmm0.uint128' 'print $_siginfo._sifields._sigfault.si_addr' \
    'set variable $rax = 1' 'info proc mappings' run reverse-step 'print $rsp'
  expect_lines gdb '= "constant"$' '^Cannot access memory' 'Cannot find thread-local' '= <unavailable>$' \
    '= \(void \*\) 0x8$' "can't be changed" 'unable to open /proc' 'does not support "run"' '= <unavailable>$'
}

test_unloaded_code() {
  record "$programs/eventful" unload "$programs/libplugin.so"
  debug 'break plugin.c:6' reverse-continue backtrace 'info record'
  expect_lines gdb 'libplugin.so had been unloaded' '^plugin_entry ' 'hit Breakpoint 1, plugin_entry' \
    '^#1 .* use_library' '\(0 gaps\)'
}

# The copy has the same bytes, but GDB would give them the wrong name.
test_replaced_code() {
  cp "$programs/libplugin.so" libsecond.so
  record "$programs/eventful" replace "$programs/libplugin.so" ./libsecond.so
  debug 'info sharedlibrary' 'break plugin.c:6' reverse-continue backtrace reverse-continue
  if grep -q 'had been unloaded' gdb; then skip "the second library was loaded elsewhere"; fi
  expect_lines gdb 'Yes .*/libsecond.so$' 'hit Breakpoint 1, plugin_entry' '^#2 .* main .*eventful.c:7[0-9]$' \
    'No more reverse'
  expect_lines gdb 'trace may be corrupted'
}

test_rewritten_code() {
  record "$programs/eventful" rewrite
  debug 'set record instruction-history-size 3000' 'record instruction-history -'
  grep -wE 'clc|stc|decode error' gdb >made
  expect_lines made 'decode error' 'stc' 'stc'
  expect_no_line made 'clc'
  (($(grep -c stc made) == 2)) || fail "code is shown that did not run"
}

test_processes() {
  record sh -c "$programs/eventful fork; exec $programs/counter"
  debug backtrace 'info threads'
  expect_lines gdb '^#0 .*crash ' '^  3 .*"sleeper"'
  opening+=(-p "$("$btstrace" show run.bts --last 1 | sed -n '1s/^thread \([0-9]*\).*/\1/p')")
  debug 'break tick' reverse-continue backtrace
  expect_lines gdb 'Reading symbols from .*/counter' '^Breakpoint 1, tick' '^#1 .* main '
}

test_core() {
  [[ $(</proc/sys/kernel/core_pattern) == core ]] || skip "the kernel puts core dumps elsewhere"
  ulimit -S -c unlimited || skip "core dumps are not allowed"
  # A sanitized btstrace would lower that limit again, for the program too.
  export ASAN_OPTIONS=${ASAN_OPTIONS:-}:disable_coredump=0 UBSAN_OPTIONS=${UBSAN_OPTIONS:-}:disable_coredump=0
  cp "$programs/libplugin.so" libsecond.so
  record "$programs/eventful"
  mv core* earlier
  record "$programs/eventful" replace "$programs/libplugin.so" ./libsecond.so
  mv core* dump
  opening=(--core dump run.bts)
  debug 'print changed' 'print mine' 'print plugin_calls' 'print $mxcsr' 'thread 3' backtrace 'print mine' \
    'thread 2' 'print changed' 'thread 1' reverse-finish 'print changed'
  expect_lines gdb '= 41$' '= 42$' '= 42$' '= \[ IM ' ' sleeper \(unused=0x0\)' '= 2$' '^Cannot access memory' \
    ' main \(argc=<unavailable>' '= <unavailable>$'

  refuses 1 'earlier is not the core dump of the traced run' gdb --core earlier run.bts
  refuses 1 'report is not a core dump' gdb --core report run.bts
  head -c -5000 dump >short
  refuses 1 'short is damaged or cut short' gdb --core short run.bts
  head -c 2000 dump >short
  refuses 1 'short is damaged or cut short' gdb --core short run.bts
}

test_files_elsewhere() {
  mkdir kept 'é <&>'
  cp "$programs/eventful" .
  cp "$programs/libplugin.so" 'é <&>'
  record ./eventful unload './é <&>/libplugin.so'
  objcopy --only-keep-debug eventful kept/eventful.debug
  objcopy --strip-debug --add-gnu-debuglink kept/eventful.debug eventful kept/eventful
  cp "$programs/counter" eventful
  refuses 1 "can't be found; .*--debug-dir" gdb run.bts
  opening+=(--debug-dir kept)
  debug backtrace
  expect_lines gdb '^#0 +plugin_entry .*plugin.c' '^#1 .* main .*eventful.c'
}

test_packed() {
  mkdir gone
  cp "$programs/libplugin.so" gone
  objcopy --only-keep-debug "$programs/eventful" gone/eventful.debug
  objcopy --strip-debug --add-gnu-debuglink gone/eventful.debug "$programs/eventful" gone/eventful
  record gone/eventful unload gone/libplugin.so
  "$btstrace" pack run.bts -o packed.bts
  rm -r gone run.bts
  mkdir tmp
  opening=(packed.bts)
  TMPDIR=$PWD/tmp debug 'break plugin.c:6' reverse-continue backtrace 'info record'
  expect_lines gdb 'hit Breakpoint 1, plugin_entry' '^#1 .* use_library .*eventful.c' '\(0 gaps\)'
  rmdir tmp
}

test_serve() {
  record "$programs/eventful"
  start_stub --trace run.bts :0
  run_gdb "target remote :$port" 'remote get /etc/passwd copy' disconnect
  expect_lines gdb 'Reading .*/eventful from remote target' 'No such file'
  run_gdb "target remote :$port" 'record btrace' 'break main' reverse-continue
  expect_lines gdb 'hit Breakpoint 1, main'
  expect_exit 0 "$stub"
}

test_bad_packets() {
  record "$programs/calls"
  start_stub --once --trace run.bts :0
  exec 3<>"/dev/tcp/127.0.0.1/$port"
  ask QStartNoAckMode '^OK$'
  ask g '^[0-9a-f]+$'
  ask 'vCont;s:1' '^T05replaylog:end;'
  ask 'mffffffffffffffff,10' '^E01$'
  ask 'M0,1:00' "^E.a saved trace can't be changed"
  ask 'vRun;61' "^E.a saved trace can't be run"
  ask QNonStop:1 '^E.a saved trace has no non-stop mode'
  ask qThreadStopInfo1 '^E.no such thread'
  ask D '^OK$'
  ask '?' '^W00$'
}

test_last() {
  record "$programs/counter" 1000
  opening+=(--last 100)
  debug 'break main' reverse-continue
  expect_lines gdb "each thread's last 100 records, of up to [0-9]{4}" 'No more reverse'
}

test_refusals() {
  record "$programs/counter"
  refuses 1 'missing.bts: No such file' gdb -batch missing.bts
  refuses 1 "put '--' before it" gdb "$programs/counter"
  refuses 1 'the trace has no process 1$' gdb -p 1 run.bts
  refuses 2 'needs the trace file' gdb --core core -- "$programs/counter"
  refuses 2 'or --trace FILE alone' serve --trace run.bts :0 "$programs/counter"
  refuses 2 'need --trace' serve --core core :0 "$programs/counter"
}

"test_$2"
