#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: clients_test.sh BTSTRACE PROGRAMS SOURCE NAME
# Runs the function test_NAME: LLDB, a newer GDB, and the protocols that editors speak.
# shellcheck disable=SC2016  # The dollar signs are for the debuggers.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/lib/common.sh
source "$here/../../scripts/lib/common.sh"
# shellcheck source=tests/gdb/common.sh
source "$here/common.sh"

# Puts conda-forge's GDB first in PATH. It speaks DAP, and was built without expat.
use_newer_gdb() {
  local prefix=$cache_dir/gdb-18.1
  command -v micromamba >/dev/null || skip "micromamba is needed to fetch GDB 18"
  mkdir -p "$cache_dir"
  (
    flock 8
    [[ -x $prefix/bin/gdb ]] || micromamba create -q -y -p "$prefix" -c conda-forge gdb=18.1
  ) 8>"$prefix.lock"
  mkdir "$scratch/bin"
  ln -s "$prefix/bin/gdb" "$scratch/bin"
  PATH=$scratch/bin:$PATH
}

# run_lldb PROGRAM COMMAND...
run_lldb() {
  local command words=(-o "gdb-remote 127.0.0.1:$port")
  for command in "${@:2}"; do words+=(-o "$command"); done
  lldb-19 --batch --no-lldbinit "${words[@]}" "$1" &>"$scratch/lldb" </dev/null || true
}

# Gives a command our descriptors 3 and 4 for its input and output.
start_talking() {
  rm -f "$scratch"/{to,from,heard}
  mkfifo "$scratch"/{to,from}
  "$@" <"$scratch/to" >"$scratch/from" 2>"$scratch/errors" &
  exec 3>"$scratch/to" 4<"$scratch/from"
}

# mi COMMAND [PATTERN]: sends it, and reads up to the line that matches, by default its answer.
mi() {
  local line
  echo "$1" >&3
  while IFS= read -r -t 60 line <&4; do
    echo "$line" >>"$scratch/heard"
    [[ $line =~ ^[~@\&=*^]|^\(gdb\) ]] || fail "this is not MI: $line"
    [[ $line != ^error* ]] || fail "$1: $line"
    if [[ $line =~ ${2:-^\^} ]]; then return; fi
  done
  fail "no answer to $1"
}

requests=0
# dap REQUEST ARGUMENTS [NAME]: sends it, and reads up to the event or the response with that name.
dap() {
  local header message="{\"seq\":$((++requests)),\"type\":\"request\",\"command\":\"$1\",\"arguments\":$2}"
  printf 'Content-Length: %d\r\n\r\n%s' "${#message}" "$message" >&3
  [[ ${3:-} ]] || return 0
  while IFS= read -r -t 60 header <&4; do
    [[ $header =~ ^Content-Length:\ ([0-9]+) ]] || fail "this is not DAP: $header"
    read -r <&4
    LC_ALL=C read -r -N "${BASH_REMATCH[1]}" message <&4
    echo "$message" >>"$scratch/heard"
    if [[ $message =~ \"(event|command)\":\ \"$3\" ]]; then return; fi
  done
  fail "no $3 after $1"
}

test_lldb() {
  need_packages lldb-19
  start_stub --once :0 ./threads
  run_lldb ./threads 'b main' continue next 'b hit' continue 'thread list' bt \
    'process plugin packet monitor history 3' 'breakpoint modify -i 1000 2' 'b done' continue \
    'breakpoint list 2' 'target variable hits' kill
  expect_lines "$scratch/lldb" 'stop reason = breakpoint 1' 'stop reason = step over' 'main at threads.c:32' \
    '^\(lldb\) thread list' "thread #5: .*name = 'work<&>'" 'frame #1: .*`work' 'frame #2: .*`start_thread' \
    '^  0  call  work +threads.c:23 +-> hit$' 'hit count = 100' 'hits = 100' 'exited with status = 9'
  expect_exit 0 "$stub"
}

# LLDB calls a function of the program for every expression, and then puts the registers back.
test_lldb_expressions() {
  need_packages lldb-19
  start_stub --once :0 ./counter
  run_lldb ./counter 'breakpoint set -n tick -c "round == 3"' continue 'expression round + 100' \
    'expression (int)getpid() > 0' 'frame info' 'breakpoint delete 1' continue
  expect_lines "$scratch/lldb" '= 103$' '= (true|1)$' 'frame #0: .*`tick' 'exited with status = 7'
  expect_exit 0 "$stub"
}

test_another_program() {
  set_commands kill 'file ./counter' run
  "$btstrace" gdb --source "$source_name" "${gdb_words[@]}" -- ./greeter &>"$scratch/gdb" </dev/null
  expect_lines "$scratch/gdb" 'exited with code 07'
}

test_lldb_on_trace() {
  need_packages lldb-19
  "$btstrace" record --source "$source_name" -o "$scratch/run.bts" -- ./calls &>/dev/null || true
  start_stub --once --trace "$scratch/run.bts" :0
  run_lldb ./calls 'process plugin packet monitor history'
  expect_lines "$scratch/lldb" 'stop reason = signal SIGSEGV' ' 0  call\* +fire ' ' call +main .*-> fire'
}

test_gdb_without_expat() {
  use_newer_gdb
  set_commands 'break hit' continue 'info threads' backtrace 'print mine - id' 'monitor history 1' delete \
    continue
  "$btstrace" gdb --source "$source_name" "${gdb_words[@]}" -- ./threads &>"$scratch/gdb" </dev/null
  expect_lines "$scratch/gdb" 'GDB needs expat' 'hit Breakpoint 1' '^[ *] 5 +Thread' '^#1 .* work ' '= 100$' \
    ' call  work ' 'exited normally'
}

test_mi() {
  start_talking "$btstrace" gdb --source "$source_name" -q -nx --interpreter=mi2 -- ./greeter
  mi '-break-insert -t describe'
  mi -exec-run '^\*stopped'
  mi '-exec-finish --reverse' '^\*stopped.*func="main"'
  mi '-interpreter-exec console "record goto end"'
  mi -exec-continue 'exited-normally'
  mi -gdb-exit
  expect_exit 0 $!
  expect_lines "$scratch/errors" '^last=./greeter '
}

test_mi_names_the_program() {
  start_talking "$btstrace" gdb --source "$source_name" -q -nx -i mi
  mi '-gdb-set mi-async on'
  mi '-file-exec-and-symbols ./family'
  mi '-exec-arguments fork'
  mi '-gdb-set follow-fork-mode child'
  mi '-break-insert -t in_child'
  mi -exec-run '^\*stopped.*func="in_child"'
  mi '-exec-finish --reverse' '^\*stopped'
  tail -n 1 "$scratch/heard" | grep 'func="main".*line="32"'
  mi -gdb-exit
  expect_exit 0 $!
}

test_program_on_its_own_terminal() {
  touch "$scratch/tty"
  "$btstrace" gdb --source "$source_name" -batch -nx "--tty=$scratch/tty" -ex continue -- ./greeter \
    &>"$scratch/gdb"
  expect_lines "$scratch/tty" '^last=./greeter '
  expect_no_line "$scratch/gdb" '^last='
}

test_dap() {
  use_newer_gdb
  start_talking "$btstrace" gdb --source "$source_name" -nx -i=dap
  dap initialize '{}' initialized
  dap launch '{"program":"./greeter","args":["word"]}'
  dap setFunctionBreakpoints '{"breakpoints":[{"name":"describe"}]}'
  dap configurationDone '{}' stopped
  expect_no_line "$scratch/heard" '"terminated"|"success": false'
  dap evaluate '{"expression":"monitor history 1","context":"repl"}' evaluate
  dap continue '{"threadId":1}' terminated
  expect_lines "$scratch/heard" '"reason": "breakpoint"' 'call +main .*-> describe' '"exitCode": 0'
  expect_lines "$scratch/errors" '^last=word '
}

# Sends what the Native Debug extension does for one of the example's configurations.
connect_as_vscode() {
  local settings command
  settings=$(jq ".configurations[$1]" "$here/../../examples/vscode/launch.json")
  start_talking gdb -nx -q --interpreter=mi2
  mi '-gdb-set target-async on'
  command=$(jq -r '.executable // empty' <<<"$settings")
  [[ -z $command ]] || mi "-file-exec-and-symbols \"$command\""
  mi "-target-select remote $(jq -r .target <<<"$settings")"
  while IFS= read -r command; do
    mi "-interpreter-exec console \"$command\""
  done < <(jq -r '.autorun[]' <<<"$settings")
}

test_vscode() {
  cp calls "$scratch/program"
  cd "$scratch"
  PATH=$(dirname "$btstrace"):$PATH
  btstrace record -- ./program &>/dev/null || true
  local configuration
  for configuration in 0 1; do
    connect_as_vscode "$configuration"
    ((configuration == 1)) || mi -exec-continue 'signal-name="SIGSEGV"'
    mi '-break-insert -f twice'
    mi '-exec-continue --reverse' '^\*stopped.*func="twice"'
    mi '-exec-step --reverse' '^\*stopped.*func="accumulate"'
    mi '-stack-list-frames' '^\^done.*func="main".*line="20"'
    mi -gdb-exit
    expect_exit 0 $!
  done
}

"test_$2"
