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

# builds_and_runs COMPILER FILE: the example, as a user with strict warnings would build it.
builds_and_runs() {
  $1 -Wall -Wextra -Wpedantic -Werror -I "$project_root/libbts/include" "$2" -o example \
    -L "$build_dir/lib" -Wl,-rpath,"$build_dir/lib" -lbts
  expect "the branches that $2 prints" 10 "$(./example | grep -c '^[0-9a-f]* -> [0-9a-f]*$')"
}

awk '/^```cpp$/ && !seen++ { inside = 1; next } /^```/ { inside = 0 } inside' \
  "$project_root/docs/library.md" >example.cpp
builds_and_runs 'c++ -std=c++20' example.cpp
sed -n '/^\.EX/,/^\.EE/{ /^\.E[XE]/d; s/\\-/-/g; s/\\e/\\/g; p }' "$pages/libbts.3" >example.c
builds_and_runs cc example.c
