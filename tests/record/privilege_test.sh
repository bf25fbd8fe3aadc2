#!/bin/bash
# SPDX-License-Identifier: MIT
# What btstrace does with privileges, and without them. Runs as root: privilege_test.sh TOOL SUBJECT
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 1777 "$work"
cp "$1" "$work/btstrace"
cp "$2" "$work/subject"
cd "$work"

as_nobody() {
  setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# expect STATUS PATTERN COMMAND...: the pattern must be in what the command prints.
expect() {
  local status=0 said
  said=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $said =~ $2 ]] && return
  printf 'FAILED: %s\nwanted status %s and /%s/, got %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" "$said"
  exit 1
}

exec </dev/null
record=(record --source step -o /dev/null)

cp btstrace gifted
for mode in u+s g+s; do
  chmod "$mode" gifted
  expect 125 'refusing to run setuid' as_nobody ./gifted "${record[@]}" ./subject
  chmod ug-s gifted
done
setcap cap_sys_ptrace,cap_ipc_lock=ep gifted
expect 125 'file capabilities cap_sys_ptrace;' as_nobody ./gifted "${record[@]}" ./subject
expect 2 'file capabilities cap_sys_ptrace;' as_nobody ./gifted doctor

# The one capability that it may have reaches neither the program nor its environment.
setcap cap_ipc_lock=ep gifted
expect 0 'CAP_IPC_LOCK +held' as_nobody ./gifted doctor
expect 0 'TMPDIR=/kept' as_nobody env -i TMPDIR=/kept ./gifted "${record[@]}" ./subject <<<e
expect 0 'CapPrm:.0{16}' as_nobody ./gifted record -o /dev/null grep CapPrm /proc/self/status

expect 0 'CAP_SYS_PTRACE +missing.*CAP_IPC_LOCK +missing.*ulimit -l' as_nobody ./btstrace doctor
expect 125 CAP_SYS_PTRACE as_nobody ./btstrace "${record[@]}" -p $$

# At Yama's level 1 it may attach to its own child, which a second process may not.
echo 1 >/proc/sys/kernel/yama/ptrace_scope
# shellcheck disable=SC2016  # The inner shell expands them.
expect 0 'is killed too.*wrote' as_nobody sh -c 'sleep 1000 >&- 2>&- & exec "$@" -p $!' sh \
  ./btstrace "${record[@]}" --duration 10ms

cp subject raised
chmod u+s raised
expect 0 'raised is setuid' as_nobody ./btstrace "${record[@]}" ./raised
expect 0 'raised is setuid' as_nobody ./btstrace "${record[@]}" ./subject ./raised <<<x
expect 0 '^$' ./btstrace "${record[@]}" -q ./raised
chmod u-s raised
setcap cap_net_raw=ep raised
expect 0 'raised has file capabilities' as_nobody ./btstrace "${record[@]}" ./raised

# A file system that really is full: the program runs, and the old trace stays.
mkdir full
mount -t tmpfs -o size=4k none full
echo old >full/trace
for mode in --last=1k --all; do
  expect 125 'pong' ./btstrace record "$mode" -o full/trace ./subject <<<p
  expect 125 'full/trace: No space left' ./btstrace record "$mode" -o full/trace ./subject
  expect 0 '^old$' cat full/trace
done
umount full

echo passed
