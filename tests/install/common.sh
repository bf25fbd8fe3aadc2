# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# For the tests in this folder, which each work in a scratch folder outside the checkout.
# $BTS_BUILD_DIR names the build under test, and $BTS_VERSION its version.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# expect WHAT EXPECTED ACTUAL
expect() {
  diff -u --label expected --label actual <(echo "$2") <(echo "$3") >&2 || die "wrong: $1"
}

# Prints a command's output, and then its exit status.
outcome() {
  local status=0
  "$@" || status=$?
  echo "status $status"
}

# Prints the address of label $2 in program $1.
address_of() {
  nm "$1" | awk -v label="$2" '$3 == label { sub(/^0*/, "", $1); print $1 }'
}
