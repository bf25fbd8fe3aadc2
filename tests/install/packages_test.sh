#!/bin/bash
# SPDX-License-Identifier: MIT
# Unpacks the Debian packages into a scratch root and uses them: on this machine, and in guests
# that load the module as DKMS built it.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tests/install/common.sh
source "$here/common.sh"
# shellcheck source=scripts/lib/kernels.sh
source "$project_root/scripts/lib/kernels.sh"
root=$scratch/root

unpack_packages() {
  local package
  cpack --config "$build_dir/CPackConfig.cmake" -B packages >/dev/null
  expect "the packages" \
    "$(printf '%s\n' btstrace libbts-dev "libbts$BTS_ABI_VERSION" ptrace-bts-dkms python3-btstrace)" \
    "$(for package in packages/*.deb; do dpkg-deb -f "$package" Package; done | LC_ALL=C sort)"
  for package in packages/*.deb; do dpkg-deb -x "$package" "$root"; done
  dpkg-deb -f packages/btstrace_*.deb Depends | grep libzydis
  dpkg-deb -f packages/libbts[0-9]*.deb Depends | grep libzydis
  dpkg-deb -I packages/libbts[0-9]*.deb postinst | grep ldconfig
  dpkg-deb -I packages/ptrace-bts-dkms_*.deb postinst | grep "ptrace-bts $BTS_VERSION"
  ls "$root"/usr/share/man/{man1/btstrace.1,man2/ptrace_bts.2,man3/libbts.3}.gz
  ls "$root"/usr/share/bash-completion/completions/btstrace
}

record_a_program() {
  expect "the program's output" "$(ls /)" "$("$root/usr/bin/btstrace" record -o ls.bts -- ls /)"
  expect "the branches shown" 5 \
    "$("$root/usr/bin/btstrace" show ls.bts --last 5 --format jsonl | grep -c '"type":"branch"')"
  expect "the command, as Python reads it" "['ls', '/']" \
    "$(PYTHONPATH=$root/usr/lib/python3/dist-packages \
      LD_LIBRARY_PATH=$(dirname "$(find "$root" -name libbts.so)") \
      /usr/bin/python3 -c 'import btstrace; print(btstrace.open("ls.bts").command)')"
}

build_examples() {
  cmake -G Ninja -S "$root/usr/share/doc/libbts-dev/examples" -B examples \
    -DCMAKE_PREFIX_PATH="$root/usr"
  cmake --build examples
  ldd examples/debugger | grep "libbts.so.$BTS_ABI_VERSION => $root/"
  "$here/examples_test.sh" "$scratch/examples" auto
}

# Installing DKMS would hook it into this machine's kernel upgrades.
unpack_dkms() {
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download dkms
  dpkg-deb -x dkms_*.deb .
}

# dkms_build RELEASE KERNEL_TREE
dkms_build() {
  mkdir -p dkms
  # Type information needs pahole, which only installing the kernel's headers would bring.
  MAKEFLAGS=CONFIG_DEBUG_INFO_BTF_MODULES= \
    "$cache_dir/dkms/usr/sbin/dkms" build "ptrace-bts/$BTS_VERSION" -k "$1" \
    --kernelsourcedir "$2" --sourcetree "$root/usr/src" --dkmstree "$scratch/dkms"
}

# expect_dkms STATUS RELEASE [SETTING]: in a kernel tree that holds only a configuration, DKMS
# either skips the module, with status 77, or tries to build it and fails, with 10.
expect_dkms() {
  mkdir -p hollow/include
  printf '%s=y\n' CONFIG_{DYNAMIC_FTRACE_WITH_REGS,PREEMPT_NOTIFIERS,USER_RETURN_NOTIFIER} "${@:3}" \
    >hollow/.config
  expect "DKMS on ${*:2}" "status $1" "$(outcome dkms_build "$2-scratch" "$PWD/hollow" 2>&1 | tail -n 1)"
}

check_skipped_kernels() {
  local release
  for release in 5.15.0 6.0.12 6.19.6 7.4.1 7.30.1 8.0; do expect_dkms 77 "$release"; done
  for release in 6.8.0 7.3.4+deb13; do expect_dkms 10 "$release"; done
  expect_dkms 77 6.12.1 CONFIG_PREEMPT_RT
}

# check_module SERIES CPU SOURCE...
check_module() {
  # Under a real release's name, DKMS might make a signing key in /var/lib/dkms.
  local series=$1 cpu=$2 release=$1-scratch module
  shift 2
  find_kernel "$series"
  if ! dkms_build "$release" "$kernel_dir/build/"; then
    cat "dkms/ptrace-bts/$BTS_VERSION/build/make.log"
    die "DKMS could not build the module for Linux $series"
  fi
  module=$(echo "$scratch/dkms/ptrace-bts/$BTS_VERSION/$release"/x86_64/module/ptrace_bts.ko*)
  # shellcheck disable=SC2016  # The guest's shell expands these.
  "$project_root/scripts/vm" --kernel "$series" --cpu "$cpu" --no-module -- \
    sh -c 'insmod "$0" && exec "$@"' "$module" \
    env BTS_BUILD_DIR="$build_dir" "$here/examples_test.sh" "$scratch/examples" "$@"
}

unpack_packages
record_a_program
build_examples
cached "$cache_dir/dkms" unpack_dkms
check_skipped_kernels
check_module 6.1 plain trap
check_module 6.12 intel hardware trap
