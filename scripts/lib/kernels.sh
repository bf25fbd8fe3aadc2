# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Guest kernels, and the module built for them. Needs common.sh.
#
# A kernel is a directory that holds
#   vmlinuz   the image
#   build/    a tree that external modules can be built against
#   tools/    the compiler and linker for that tree (absent if this machine's will do)
#   modules/  drivers to load at boot, in the order of their names (absent if all are built in)
# shellcheck disable=SC2154  # common.sh sets project_root and cache_dir.

# What scripts/lib/guest-init needs in order to reach the host.
guest_drivers=(virtio_pci virtio_console 9pnet_virtio 9p overlay)

# Prints the kernel parameters that every guest needs.
guest_parameters() {
  printf '%s ' console=ttyS0 loglevel=5 panic=-1 oops=panic panic_on_warn=1
  # A starved emulator misses the deadline of the boot's timer check, and may look hung.
  printf '%s ' no_timer_check nosoftlockup rcupdate.rcu_cpu_stall_suppress=1
  # It may also measure its clock a hundred times too slow. The clock is the host's time-stamp
  # counter, whose rate in MHz is half of the host's BogoMIPS.
  awk '$1 == "bogomips" { printf "tsc=reliable tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo
}

# dependency_of PACKAGE PATTERN [APT OPTION...]: prints the first dependency that matches.
dependency_of() {
  apt-cache "${@:3}" depends "$1" 2>/dev/null | awk -v pattern="$2" \
    '$1 ~ /Depends:/ && $2 ~ pattern && !found { print $2; found = 1 } END { exit !found }'
}

# Downloads the packages of Debian's current kernel of series $1 into this directory.
download_kernel() {
  local meta=linux-headers-$1-amd64 headers common kbuild
  [[ $1 != newest ]] || { download_newest_kernel; return; }
  [[ $1 != 6.1 ]] || meta=linux-headers-amd64
  headers=$(dependency_of "$meta" "^linux-headers-$1[.]") &&
    common=$(dependency_of "$headers" '-common$') &&
    kbuild=$(dependency_of "$headers" '^linux-kbuild') &&
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
      "$headers" "$common" "$kbuild" "${headers/headers/image}"
}

# Downloads the newest kernel of Debian's stable release and its backports into this directory,
# with the compiler and the libraries that its build tree needs. apt gets a state of its own, in
# which nothing is installed, and asks the mirror that the machine already uses.
download_newest_kernel() {
  local mirror image
  local options=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list"
    -o Dir::Etc::SourceParts=/dev/null -o "Dir::State::Lists=$PWD/apt/lists"
    -o Dir::State::status=/dev/null -o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)"
    -o Debug::NoLocking=1 -o Acquire::Retries=3)
  # shellcheck disable=SC2016  # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian')
  [[ -n $mirror ]] || return
  mkdir -p apt/lists/partial apt/archives/partial
  printf 'deb %s %s main\n' "${mirror%%$'\n'*}" stable "${mirror%%$'\n'*}" stable-backports \
    >apt/sources.list
  apt-get "${options[@]}" -qq update || return
  options+=(-t stable-backports)
  apt-get "${options[@]}" -qq install -y --download-only --no-install-recommends linux-headers-amd64 &&
    image=$(dependency_of linux-image-amd64 '^linux-image-[0-9]' "${options[@]}") &&
    apt-get "${options[@]}" -qq download "${image/image/binary}" "${image/image/modules}" &&
    mv apt/archives/*.deb . &&
    rm -r apt
}

# The programs of a later Debian need its C library. Puts a script in the place of each, which
# starts it with the unpacked one.
wrap_unpacked_tools() {
  local libraries=$PWD/root/usr/lib/x86_64-linux-gnu program
  find "$PWD"/root/usr/{bin,libexec,lib/linux-kbuild-*} -type f -executable ! -name '*.so*' |
    while read -r program; do
      cmp -s -n 4 "$program" <(printf '\177ELF') || continue
      mv "$program" "$program.elf"
      # shellcheck disable=SC2016  # The script expands them.
      printf '#!/bin/sh\nexec %s --library-path %s --argv0 "$0" %s "$@"\n' \
        "${libraries@Q}/ld-linux-x86-64.so.2" "${libraries@Q}" "${program@Q}.elf" >"$program"
      chmod +x "$program"
    done
  ln -s root/usr/bin tools
}

# Copies the guest's drivers out of the unpacked image of release $1.
collect_drivers() {
  local PATH=$PATH:/usr/sbin:/sbin count=10 path name
  [[ -d root/lib/modules/$1/kernel ]] || ln -sfn usr/lib root/lib
  depmod -b root "$1"
  mkdir modules
  modprobe -C /dev/null -d root -S "$1" --show-depends -a "${guest_drivers[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r path; do
      name=${path##*/}
      count=$((count + 1))
      xz -dcf "$path" >"modules/$count-${name%.xz}"
    done
  rm -r "root/lib/modules/$1/kernel"
}

# The packages are unpacked, never installed: that would change how this machine boots.
unpack_kernel() {
  local package release
  say "fetching Debian's kernel: $1"
  if ! download_kernel "$1"; then
    as_root apt-get -qq update || say "some package lists could not be refreshed"
    download_kernel "$1" || die "cannot fetch the kernel $1: apt needs Debian's main and security archives"
  fi
  for package in ./*.deb; do
    dpkg-deb -x "$package" root
    rm "$package"
  done
  release=$(basename root/usr/src/linux-headers-*-amd64)
  release=${release#linux-headers-}
  mv "$(find root -type f -name 'vmlinuz*' -print -quit)" vmlinuz
  collect_drivers "$release"
  ln -s "root/usr/src/linux-headers-$release" build
  sed -i "s|/usr/src/|$PWD/root&|" build/Makefile
  [[ $1 != newest ]] || wrap_unpacked_tools
  say "unpacked Linux $release"
}

# Sets kernel_dir to the kernel that $1 names: a series of Debian's, or a directory.
find_kernel() {
  case $1 in
    6.1 | 6.12 | newest)
      need_packages "${module_packages[@]}"
      kernel_dir=$cache_dir/kernels/$1
      cached "$kernel_dir" unpack_kernel "$1"
      ;;
    *)
      [[ -f $1/vmlinuz && -d $1/build ]] ||
        die "no kernel '$1': give 6.1, 6.12, newest or a directory that holds vmlinuz and build/"
      kernel_dir=$(realpath "$1")
      ;;
  esac
}

# Runs the build system of kernel_dir on this directory. Arguments go to make.
kbuild() {
  # Type information would need the kernel's own vmlinux, which the headers lack.
  PATH=$kernel_dir/tools:$PATH MAKEFLAGS='' make -s -j"$(nproc)" -C "$kernel_dir/build/" M="$PWD" \
    CONFIG_DEBUG_INFO_BTF_MODULES= "$@"
}

# Builds a copy of the module's sources in this directory. Arguments go to make.
# shellcheck disable=SC2120  # scripts/check-module passes some.
compile_module() {
  need_packages "${module_packages[@]}"
  cp -r "$project_root/Kbuild" "$project_root/kernel" .
  kbuild "$@" modules
}

compile_module_only() {
  say "building the module for ${kernel_dir##*/}"
  compile_module
  find . -mindepth 1 ! -name ptrace_bts.ko -delete
}

# Sets module_file to the module for kernel_dir, building it if its sources have changed.
find_module() {
  local hash
  hash=$(cd "$project_root" && {
    find Kbuild kernel -type f \( -name Kbuild -o -name '*.[ch]' \) -print0 |
      LC_ALL=C sort -z | xargs -0 sha256sum
    sha256sum <"$kernel_dir/vmlinuz"
  } | sha256sum)
  cached "$cache_dir/modules/${hash:0:20}" compile_module_only
  # shellcheck disable=SC2034  # The result.
  module_file=$cache_dir/modules/${hash:0:20}/ptrace_bts.ko
}
