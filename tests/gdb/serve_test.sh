#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: serve_test.sh BTSTRACE PROGRAMS SOURCE NAME
# Runs the function test_NAME: connections, attaching, and packets that GDB would not send.
# shellcheck source=tests/gdb/common.sh
source "$(dirname "$0")/common.sh"

start_spinner() {
  rm -f "$scratch/spin"
  "./${1:-spin}" >"$scratch/spin" &
  spinner=$!
  wait_for_line "$scratch/spin" spinning
}

test_pipe() {
  run_gdb "target remote | $btstrace serve --source $source_name - ./greeter word" \
    'break describe' continue 'record btrace' finish reverse-step 'record stop' continue
  expect_lines "$scratch/gdb" 'Reading .*/greeter from remote target' '^Breakpoint 1, describe' \
    '^describe' '^last=word .* descriptors=0$' 'exited normally'
}

test_once() {
  start_stub --once :0 ./counter
  expect_lines "$scratch/stub" 'Listening on 127\.0\.0\.1:[1-9]'
  run_gdb "target remote :$port" 'info inferiors' disconnect
  expect_exit 0 "$stub"
  local pid
  pid=$(sed -n 's/^\* 1 *process \([0-9]*\).*/\1/p' "$scratch/gdb")
  [[ -n $pid && ! -e /proc/$pid ]] || fail "the program is left"
}

test_reconnect() {
  start_stub :0 ./counter
  run_gdb 'set breakpoint always-inserted on' "target remote :$port" 'break tick if round > 3' \
    continue "shell kill -KILL \$PPID"
  run_gdb "target remote :$port" 'print round' continue
  expect_lines "$scratch/gdb" '= 4$' 'exited with code 07'
  expect_exit 0 "$stub"
}

test_multi() {
  start_stub --multi :0
  run_gdb 'file ./counter' "target extended-remote :$port" run \
    'set remote exec-file ./missing' run 'set remote exec-file ./counter' 'break done' 'run 3' \
    'print counter' kill
  expect_lines "$scratch/gdb" 'default executable .* failed' 'Running "./missing" .* failed' \
    '= 3$' killed
  expect_lines "$scratch/stub" 'no program was named' missing
  run_gdb "target extended-remote :$port" 'monitor exit'
  expect_exit 0 "$stub"
}

test_attach() {
  start_spinner
  start_stub --once --attach "$spinner" :0
  run_gdb "target remote :$port" 'record btrace' 'stepi 9' 'info record' 'info threads' \
    'break usleep' continue 'print spinning = 0' detach
  expect_lines "$scratch/gdb" 'Recorded 9 instructions' '^  2 +Thread' 'hit Breakpoint 1' detached
  expect_exit 9 "$spinner"
  expect_exit 0 "$stub"
}

test_attach_from_gdb() {
  start_spinner
  start_stub --once --multi :0 ./counter
  run_gdb "target extended-remote :$port" 'info registers rax' add-inferior 'inferior 2' \
    "attach $spinner" 'print spinning' detach
  expect_lines "$scratch/gdb" '= 1$' detached
  expect_exit 0 "$stub"
  start_stub --once --multi :0
  run_gdb 'set non-stop on' "target extended-remote :$port" "attach $spinner" 'print spinning' \
    detach disconnect
  expect_lines "$scratch/gdb" '= 1$' detached
  expect_exit 0 "$stub"
  set_commands 'break usleep' continue reverse-stepi 'info record' 'record stop' 'print spinning = 0'
  "$btstrace" gdb --source "$source_name" "${gdb_words[@]}" -p "$spinner" &>"$scratch/gdb"
  expect_lines "$scratch/gdb" 'hit Breakpoint 1' 'Replay in progress' detached
  expect_exit 9 "$spinner"
}

test_attach_to_threads_in_non_stop() {
  start_spinner
  set_commands 'info threads' 'print spinning = 0' detach
  "$btstrace" gdb --source "$source_name" -iex 'set non-stop on' "${gdb_words[@]}" -p "$spinner" \
    &>"$scratch/gdb"
  expect_lines "$scratch/gdb" '^  2 +Thread' detached
  expect_exit 9 "$spinner"
}

test_stopped_process() {
  start_spinner
  kill -STOP "$spinner"
  wait_for_line "/proc/$spinner/status" '^State:.T'
  set_commands 'tbreak usleep' continue "shell kill -STOP $spinner" continue 'print spinning = 0' continue
  "$btstrace" gdb --source "$source_name" "${gdb_words[@]}" -p "$spinner" &>"$scratch/gdb"
  expect_lines "$scratch/gdb" 'hit Temporary breakpoint 1' 'signal SIGSTOP' 'exited with code 011'
}

# The first thread to be let go ends the others while they are still traced.
test_exit_during_detach() {
  start_spinner crowd
  start_stub --multi :0
  run_gdb "target extended-remote :$port" "attach $spinner" 'print spinning = 0' detach
  expect_exit 6 "$spinner"
}

test_killed_from_outside() {
  local command outcome
  for outcome in 'continue:terminated with signal SIGKILL' kill:killed detach:detached; do
    command=${outcome%:*}
    start_spinner
    start_stub --once --attach "$spinner" :0
    run_gdb "target remote :$port" 'break released' \
      "shell kill -KILL $spinner; tail --pid=$spinner -s 0.02 -f /dev/null" "$command"
    expect_lines "$scratch/gdb" "${outcome#*:}"
    expect_exit 0 "$stub"
  done
}

# An attached program outlives the stub, with no breakpoint left in it.
test_terminated() {
  start_spinner
  start_stub --attach "$spinner" :0
  run_gdb 'set breakpoint always-inserted on' "target remote :$port" 'break pthread_join' \
    'print spinning = 0' "shell kill $stub; tail --pid=$stub -s 0.02 -f /dev/null"
  expect_exit 143 "$stub"
  expect_exit 9 "$spinner"
}

# Also in a step that would never end.
test_interrupt() {
  local command
  for command in continue next; do
    start_stub --once :0 ./spin
    set_commands "target remote :$port" 'tbreak spin' continue 'set debug remote 1' "$command" \
      'set debug remote 0' 'print spinning = 0' continue
    gdb "${gdb_words[@]}" &>"$scratch/gdb" &
    wait_for_line "$scratch/gdb" 'Sending packet: .vCont;[cr]'
    kill -INT $!
    expect_exit 0 $!
    expect_lines "$scratch/gdb" 'received signal SIGINT' 'exited with code 011'
    rm "$scratch/gdb"
  done
}

test_bad_packets() {
  start_stub --once :0 ./counter
  exec 3<>"/dev/tcp/127.0.0.1/$port"
  local answer
  printf '%s' "\$g#00" >&3
  read -r -n 1 answer <&3
  [[ $answer == - ]] || fail "a bad checksum was answered with '$answer'"
  ask QStartNoAckMode '^OK$'
  ask "$(printf 'm%0131072d' 0)" '^E.the packet is longer than 131072 bytes$'
  ask 'm12,zz' '^E.malformed m packet'
  ask 'm0,ffffffffffffffff' '^E01$'
  ask 'Mffffffffffffffff,2:0000' '^E\.'
  ask 'Z0,0,1' '^E\.'
  ask 'Z2,1000,ffffffffffffffff' '^E\.'
  ask 'p999' '^E.there is no register'
  ask 'P0=00' '^E.register rax has 8 bytes'
  ask 'G00' '^E.the registers have'
  ask 'qXfer:auxv:read::ffffffffffffffff,10' '^l$'
  ask 'qXfer:btrace:read:all:0,10' '^E.the thread is not recorded'
  ask 'qXfer:siginfo:write::ffffffffffffffff:ab' '^E\.'
  ask 'vFile:pread:0,10,0' '^F-1,9$'
  ask 'vFile:close:2' '^F-1,9$'
  ask 'vFile:open:61,601,1c0' '^F-1,1e$'
  ask "vFile:open:$(printf '61%.0s' {1..300}),0,0" '^F-1,5b$'
  ask 'D;1' '^E.no such process'
  ask 'Hg1' '^E.no such thread'
  ask 'Hg0' '^OK$'
  ask s '^T05'
  ask c '^W07$'
  ask g '^E.no such thread'
  exec 3>&-
  expect_exit 0 "$stub"
}

# The offer of a recording makes a GDB without expat abort.
test_client_without_xml() {
  start_stub --once :0 ./counter
  exec 3<>"/dev/tcp/127.0.0.1/$port"
  ask 'qSupported:xmlRegisters=i386' 'Qbtrace:bts\+'
  ask 'qSupported:multiprocess+' 'QCatchSyscalls\+$'
  ask qfThreadInfo '^mp[0-9a-f]+\.[0-9a-f]+$'
  ask qsThreadInfo '^l$'
}

test_info_os() {
  start_spinner
  start_stub --once --multi :0
  run_gdb "target extended-remote :$port" 'info os' 'info os processes' 'info os procgroups' \
    'info os threads' 'info os files' 'info os sockets' 'info os cpus'
  local user
  user=$(id -un)
  expect_lines "$scratch/gdb" '^semaphores +Semaphores' "^$spinner +$user +\./spin +[0-9]" \
    " $spinner +\./spin" "^$spinner +spin +$spinner +[0-9]" "^$spinner +spin +1 +$scratch/spin" \
    "^127\.0\.0\.1 +$port +127\.0\.0\.1 +[0-9]+ +ESTABLISHED +$user +INET +STREAM" '^processor +vendor_id'
}

# In an IPC namespace, so that nothing is left behind.
test_info_os_ipc() {
  unshare --map-root-user --ipc true || skip "no IPC namespace can be made"
  set_commands 'info os shm' 'info os semaphores' 'info os msg'
  unshare --map-root-user --ipc sh -c 'ipcmk -M 12288 -p 640 && ipcmk -S 7 && ipcmk -Q -p 604 && exec "$@"' - \
    "$btstrace" gdb --source "$source_name" "${gdb_words[@]}" -- ./counter &>"$scratch/gdb"
  expect_lines "$scratch/gdb" ' 640 +12288 +0 +root +root ' ' 644 +7 +root ' ' 604 +0 +0 +root '
}

test_redirections() {
  echo from a file >"$scratch/in"
  set_commands "set cwd $scratch" 'run - missing <in > out 2>&1' 'run <in >>out' 'run <absent' \
    "run '<a>'" 'set startup-with-shell off' "run '>kept'"
  "$btstrace" gdb --source "$source_name" "${gdb_words[@]}" -- cat &>"$scratch/gdb" </dev/null
  expect_lines "$scratch/out" '^from a file$' 'missing: No such file' '^from a file$'
  expect_lines "$scratch/gdb" 'open absent: No such file' "cat: '<a>': No such" "cat: '>kept': No such"
  expect_no_line "$scratch/gdb" 'from a file'
}

test_other_user() {
  ((EUID == 0)) || skip "only root can connect as another user"
  local connect
  start_stub --once --multi :0
  connect="exec 3<>/dev/tcp/127.0.0.1/$port; printf '%s' '\$qC#b4' >&3"
  setpriv --reuid 65534 bash -c "$connect; cat <&3" >"$scratch/answer" || true
  [[ ! -s $scratch/answer ]] || fail "another user got an answer"
  wait_for_line "$scratch/stub" 'refused a connection from user 65534'
  # The kernel lists a socket that is closed already as root's.
  kill -STOP "$stub"
  setpriv --reuid 65534 bash -c "$connect"
  kill -CONT "$stub"
  wait_for_line "$scratch/stub" "refused a connection whose user can't be told"
  run_gdb "target extended-remote :$port" 'monitor help'
  expect_lines "$scratch/gdb" 'monitor exit'
  expect_exit 0 "$stub"
}

# In a network namespace that has no interface up, so that nothing can reach it.
test_warning() {
  unshare --map-root-user --net true || skip "no network namespace can be made"
  unshare --map-root-user --net "$btstrace" serve --multi 0.0.0.0:0 &>"$scratch/open" &
  wait_for_line "$scratch/open" 'Listening on'
  kill $!
  expect_lines "$scratch/open" 'warning: 0.0.0.0:0 is not a loopback address' 'Listening on 0.0.0.0'
  start_stub --multi localhost:0
  expect_no_line "$scratch/stub" warning
}

test_private_socket() {
  mkdir "$scratch/tmp"
  TMPDIR=$scratch/tmp "$btstrace" gdb --source "$source_name" -batch -nx \
    -ex "shell stat -c '%a %F' $scratch/tmp/* $scratch/tmp/*/socket" -ex 'quit 42' -- ./counter \
    &>"$scratch/gdb" &
  expect_exit 42 $!
  expect_lines "$scratch/gdb" '^700 directory$' ' socket$'
  rmdir "$scratch/tmp"
}

test_refusals() {
  refuses 2 'give a program' serve :0
  refuses 2 'give a program' serve --attach 1 :0 ./counter
  refuses 1 'is not an address' serve 1234 ./counter
  refuses 1 'is not an address' serve :65536 ./counter
  refuses 1 missing serve :0 ./missing
  refuses 2 'give either' gdb
  refuses 1 missing gdb -- ./missing
  start_stub --multi :0
  refuses 1 'Address already in use' serve --multi ":$port"
}

"test_$2"
