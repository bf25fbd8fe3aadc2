# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# What the scripts install on top of a minimal Debian 12.
# shellcheck disable=SC2034  # Used by the scripts that source this file.

build_packages=(
  g++ cmake ninja-build pkgconf
  libcap-dev libcli11-dev libdw-dev libelf-dev libfmt-dev libiberty-dev libzstd-dev libzydis-dev
  liblzma-dev libutf8proc-dev libxbyak-dev nlohmann-json3-dev zlib1g-dev
)

# To configure and compile the tests and the benchmarks.
test_build_packages=(
  "${build_packages[@]}"
  gcc-multilib libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev liburing-dev lld
)

package_packages=("${build_packages[@]}" dpkg-dev file)
static_packages=("${build_packages[@]}" dpkg-dev libbz2-dev)

# For scripts/vm: any guest, and the emulator of --cpu intel.
module_packages=(make gcc-12 libelf1 libssl3 kmod xz-utils)
guest_packages=(busybox-static cpio qemu-system-x86)
emulator_packages=(
  gcc g++ make meson ninja-build pkgconf dpkg-dev patch xz-utils seabios qemu-system-data
  libglib2.0-dev libpixman-1-dev libfdt-dev libcap-ng-dev libattr1-dev zlib1g-dev
)

workload_packages=(gzip lua5.4 python3 sqlite3 xz-utils)

test_packages=(
  "${workload_packages[@]}" golang-go nodejs
  "${test_build_packages[@]}" "${package_packages[@]}" "${static_packages[@]}"
  default-jdk-headless redis-server rustc
  "${module_packages[@]}" "${guest_packages[@]}" "${emulator_packages[@]}"
  abigail-tools bsdutils clang-19 dwz libdebuginfod1
  bash-completion dejagnu expect gdb gdb-source git groff-base jq linux-perf make procps xz-utils
  lldb-19
  autofdo bolt-19 lcov libcap2-bin libdevel-nytprof-perl llvm-19 time strace valgrind
  python3-numpy python3-pip python3-setuptools python3-wheel
)

lint_packages=(
  "${test_build_packages[@]}" "${module_packages[@]}"
  clang-format-19 clang-tidy-19 flake8 git jq mypy python3 python3-numpy shellcheck sparse
)

fuzz_packages=("${test_build_packages[@]}" clang-19 libclang-rt-19-dev llvm-19)
