#!/bin/bash
# SPDX-License-Identifier: MIT
# Another project builds libbts from a git URL, without the tool, the tests or their libraries.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# A repository of its own, so that changes that are not yet committed are tested too.
export GIT_CONFIG_GLOBAL=/dev/null
git init -q -b main repository
git -C repository --work-tree="$project_root" add -- CMakeLists.txt cmake kernel libbts
git -C repository -c user.name=test -c user.email=test@localhost commit -qm "The library"

cmake -G Ninja -S "$project_root/tests/install/consumer" -B consumer \
  -DBTS_REPOSITORY="file://$scratch/repository" \
  -DCMAKE_DISABLE_FIND_PACKAGE_{CLI11,GTest,benchmark,nlohmann_json}=ON --no-warn-unused-cli
# Compiling the whole library once more takes minutes, so that is done only on request.
if [[ -n ${BTS_TEST_WHOLE_FETCH:-} ]]; then
  cmake --build consumer --parallel 1
  expect "the program built through FetchContent" "libbts $BTS_VERSION: 8 branches" \
    "$(consumer/consumer "$build_dir/bin/countdown")"
else
  cmake --build consumer --parallel 1 --target bts_support CMakeFiles/consumer.dir/main.c.o
  ninja -C consumer -t commands consumer | tail -n 1 | grep -q 'libbts\.so'
fi
expect "the other project's build type" "CMAKE_BUILD_TYPE:STRING=" \
  "$(grep ^CMAKE_BUILD_TYPE: consumer/CMakeCache.txt)"
