#!/bin/bash
# SPDX-License-Identifier: MIT
# The manual pages are well formed, and leave out no subcommand, option or C function.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
pages=$project_root/docs/man
btstrace=$build_dir/bin/btstrace

for page in "$pages"/*.[1-8]; do
  expect "groff's warnings for $page" "" "$(groff -t -man -ww -z "$page" 2>&1)"
done

# Prints those words of standard input that the text $1 lacks.
missing_from() {
  local word
  while read -r word; do grep -qwF -- "$word" <<<"${1//\\-/-}" || echo "$word"; done
}

subcommands=$("$btstrace" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\).*/\1/p')
[[ $subcommands == *record* ]] || die "found no subcommands in --help"
for subcommand in $subcommands; do
  section=$(sed -n "/^\.SS $subcommand\$/,/^\.S[SH] /p" "$pages/btstrace.1")
  [[ -n $section ]] || die "btstrace.1 has no section for $subcommand"
  shared=$(sed -n '/^\.SH .*OPTIONS/,/^\.SH /p' "$pages/btstrace.1")
  options=$("$btstrace" "$subcommand" --help | awk '/^  -/ { gsub(",", "\n", $1); print $1 }')
  [[ $options == *--help* ]] || die "found no options in the help of $subcommand"
  expect "the options of $subcommand that btstrace.1 lacks" "" \
    "$(missing_from "$section$shared" <<<"$options")"
done

functions=$(nm -D --defined-only "$build_dir/lib/libbts.so" | grep -o ' bts_[a-z_]*')
expect "the functions that libbts.3 lacks" "" "$(missing_from "$(<"$pages/libbts.3")" <<<"$functions")"
