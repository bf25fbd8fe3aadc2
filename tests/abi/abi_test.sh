#!/bin/bash
# SPDX-License-Identifier: MIT
# A program that was built against the baseline's libbts runs with this one.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"
# shellcheck source=tests/abi/abi.sh
source "$project_root/tests/abi/abi.sh"

current=$build_dir/tests/abi/current.txt
list_libbts_abi >"$current"
if grep -E '^symbol [^(]*(::implementation::|std::)' "$current"; then
  die "the symbols above are private: see BTS_LOCAL in bts/export.h"
fi
compare_abi "$project_root/tests/abi/baseline.txt" "$current" ||
  die "the ABI is broken: see 'The ABI' in docs/development.md"
