#!/bin/bash
# SPDX-License-Identifier: MIT
# The cases for the module's two sources, in one boot. $1 is the build folder.
set -euo pipefail
run_cases=$(dirname "${BASH_SOURCE[0]}")/run_cases.sh

"$run_cases" "$1" hardware verify:jit report:unloaded_plugin
"$run_cases" "$1" trap verify:one_removed_record
