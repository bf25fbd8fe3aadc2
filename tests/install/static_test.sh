#!/bin/bash
# SPDX-License-Identifier: MIT
# The static btstrace records and reports in a root that holds only itself, a program and /proc.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/lib/static.sh
source "$project_root/scripts/lib/static.sh"

mkdir -p root/proc
link_static root/btstrace
cp "$build_dir/bin/record_subject" root/subject

# In a guest, where anybody may mount and chroot. The order 'c' makes the subject crash.
# shellcheck disable=SC2016  # The guest's shell expands these.
"$project_root/scripts/vm" --no-module --kernel 6.12 -- bash -c '
  mount -t proc proc root/proc
  inside() { chroot root /btstrace "$@" 2>&1; echo "$1: status $?"; }
  inside doctor
  inside record -q /subject <<<lc
  inside report btstrace.bts
  inside verify btstrace.bts' >said
cat said
expect "the statuses" $'doctor: status 0\nrecord: status 139\nreport: status 0\nverify: status 0' \
  "$(grep ': status ' said)"
grep -q 'translate  *works' said
sed -n '/^record: status/,/^report: status/p' said >report
grep -qE 'call_through_null.*subject\.c:[0-9]+' report
