#!/bin/bash
# SPDX-License-Identifier: MIT
# No set -eu: bash-completion is not written for it.
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=/dev/null
source /usr/share/bash-completion/bash_completion || exit
# shellcheck source=packaging/btstrace.bash
source "$project_root/packaging/btstrace.bash"
PATH=$build_dir/bin:$PATH

# It works only while readline is completing.
compopt() { :; }

# completes EXPECTED WORD...: at the end of the last word.
completes() {
  COMP_WORDS=(btstrace "${@:2}") COMP_CWORD=$(($# - 1)) COMP_LINE="btstrace ${*:2}" COMPREPLY=()
  COMP_POINT=${#COMP_LINE}
  _btstrace
  expect "the completion of '$COMP_LINE'" "$1" "${COMPREPLY[*]}"
}

touch trace.bts
completes record rec
completes --version --v
completes --source record --sou
completes 'translate trap' record --source tra
completes jsonl show trace.bts --format j
completes drcov export trace.bts --format dr
completes '' record --last ''
completes trace.bts show tr
completes trace.bts record --all -o tr
completes btstrace record -- btstra
