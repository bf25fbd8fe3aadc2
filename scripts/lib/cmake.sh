# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Configuring and building. Needs common.sh.
# shellcheck disable=SC2154  # common.sh sets project_root.

# configure DIR OPTION...: a folder that was configured before keeps its generator and its other
# settings. A new one uses ccache if that is installed.
configure() {
  local directory=$1 defaults=()
  shift
  if [[ ! -e $directory/CMakeCache.txt ]]; then
    defaults=(-G Ninja)
    ! command -v ccache >/dev/null || defaults+=(-DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache)
  fi
  cmake -S "$project_root" -B "$directory" --log-level=WARNING "${defaults[@]}" "$@" >/dev/null
}

# compile DIR [TARGET...]
compile() {
  local directory=$1
  shift
  cmake --build "$directory" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:-all}" >&2
}
