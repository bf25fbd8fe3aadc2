# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT
# Runs the commands of docs/recipes.md, and looks for each line that the page shows in their output.

# Times, addresses, counts, ids and doubts differ from run to run. Lines of source do not.
without_figures() {
  sed -E 's/\.c:([0-9]+)/.c:L\1/g; s/0x[0-9a-f]+/N/g; s/~?\<[0-9][0-9.]*( (ns|us|ms|s|KiB)\>)?/N/g
    s/ +/ /g; s/^[N? ]+//; s/ $//' "$@"
}

# follow_recipe HEADING
follow_recipe() {
  local line whole commands=0
  cp "$here"/../../examples/recipes/*.c .
  while IFS= read -r line; do
    if [[ $line == '$ '* ]]; then
      PATH=$build/bin:$PATH timeout 600 bash -c "${line#$ }" >out 2>&1 </dev/null || true
      without_figures out >printed
      commands=$((commands + 1))
    elif [[ $line =~ [^.\ ] ]]; then
      if [[ $line == *... ]]; then whole=(); else whole=(-x); fi
      grep -qF "${whole[@]}" -- "$(without_figures <<<"${line%...}")" printed ||
        fail "not printed: $line" "$(<out)"
    fi
  done < <(sed -n "/^## $1\$/,/^## /{ /^\`\`\`/,/^\`\`\`/{ /^\`\`\`/!p } }" "$here/../../docs/recipes.md")
  ((commands >= 2)) || fail "the page has no recipe for: $1"
}

case_slow_request() {
  follow_recipe 'A slow request'
}

case_hang() {
  follow_recipe 'A hang'
}

case_race() {
  follow_recipe 'A race'
}

case_flaky_test() {
  follow_recipe 'A flaky test'
}
