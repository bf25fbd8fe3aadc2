# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Guest kernels, and the module built for them. Needs common.sh.
#
# A kernel is a directory that holds
#   vmlinuz   the image
#   build/    a tree that external modules can be built against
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

# cached DIR COMMAND...: unless DIR is complete, empties it and runs COMMAND there.
# Callers that want the same DIR wait for each other. Speaks on standard error only.
cached() {
  local directory=$1
  shift
  mkdir -p "${directory%/*}"
  (
    set -e
    flock 9
    [[ ! -e $directory/.complete ]] || exit 0
    rm -rf "$directory"
    mkdir "$directory"
    cd "$directory"
    "$@"
    touch .complete
  ) 9>"$directory.lock" >&2
}

# Prints the first dependency of package $1 that matches the pattern $2.
dependency_of() {
  apt-cache depends "$1" 2>/dev/null | awk -v pattern="$2" \
    '$1 ~ /Depends:/ && $2 ~ pattern && !found { print $2; found = 1 } END { exit !found }'
}

# Downloads the packages of Debian's current kernel of series $1 into this directory.
download_kernel() {
  local meta=linux-headers-$1-amd64 headers common kbuild
  [[ $1 != 6.1 ]] || meta=linux-headers-amd64
  headers=$(dependency_of "$meta" "^linux-headers-$1[.]") &&
    common=$(dependency_of "$headers" '-common$') &&
    kbuild=$(dependency_of "$headers" '^linux-kbuild') &&
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
      "$headers" "$common" "$kbuild" "${headers/headers/image}"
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
  say "fetching Debian's Linux $1"
  if ! download_kernel "$1"; then
    as_root apt-get -qq update || say "some package lists could not be refreshed"
    download_kernel "$1" || die "cannot fetch Linux $1: apt needs Debian 12's security archive"
  fi
  for package in ./*.deb; do
    dpkg-deb -x "$package" root
    rm "$package"
  done
  release=$(basename root/boot/vmlinuz-*)
  release=${release#vmlinuz-}
  mv "root/boot/vmlinuz-$release" vmlinuz
  collect_drivers "$release"
  ln -s "root/usr/src/linux-headers-$release" build
  sed -i "s| /usr/src/| $PWD/root/usr/src/|" build/Makefile
}

# Sets kernel_dir to the kernel that $1 names: a series of Debian's, or a directory.
find_kernel() {
  case $1 in
    6.1 | 6.12)
      need_packages "${module_packages[@]}"
      kernel_dir=$cache_dir/kernels/$1
      cached "$kernel_dir" unpack_kernel "$1"
      ;;
    *)
      [[ -f $1/vmlinuz && -d $1/build ]] ||
        die "no kernel '$1': give 6.1, 6.12 or a directory that holds vmlinuz and build/"
      kernel_dir=$(realpath "$1")
      ;;
  esac
}

# Builds a copy of the module's sources in this directory. Arguments go to make.
# shellcheck disable=SC2120  # scripts/check-module passes some.
compile_module() {
  need_packages "${module_packages[@]}"
  cp -r "$project_root/Kbuild" "$project_root/kernel" .
  # Type information would need the kernel's own vmlinux, which the headers lack.
  MAKEFLAGS='' make -s -j"$(nproc)" -C "$kernel_dir/build/" M="$PWD" \
    CONFIG_DEBUG_INFO_BTF_MODULES= "$@" modules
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
