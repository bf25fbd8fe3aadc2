# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Debian's QEMU with the Branch Trace Store model of tests/qemu. Needs common.sh.
# shellcheck disable=SC2154  # project_root and cache_dir come from common.sh.

# Builds $1/out/qemu-system-x86_64 from the source tree $1.
compile_qemu_bts() {
  local source=$1 model=$project_root/tests/qemu
  patch -d "$source" -p1 <"$model/hooks.patch" &&
    cp "$model/bts_model.c" "$source/target/i386/tcg/sysemu/" &&
    cp "$model/devices.mak" "$source/configs/devices/x86_64-softmmu/bts.mak" &&
    cp "$model/cc" "$source/cc" &&
    mkdir "$source/out" &&
    (
      cd "$source/out" &&
        ../configure --cc="$source/cc" --target-list=x86_64-softmmu --without-default-features \
          --without-default-devices --with-devices-x86_64=bts --enable-fdt=system --enable-virtfs \
          --enable-attr --enable-cap-ng --enable-trace-backends=nop --disable-debug-info \
          --disable-werror --disable-qom-cast-debug --disable-install-blobs --disable-pie \
          --extra-ldflags=-no-pie --disable-stack-protector --with-git-submodules=ignore &&
        CCACHE_BASEDIR=$source ninja -j "$(nproc)" qemu-system-x86_64
    )
}

# Leaves qemu-system-x86_64 in this directory.
build_qemu_bts() {
  say "building QEMU with a Branch Trace Store, once; this takes a few minutes"
  if ! { fetch_sources work qemu && compile_qemu_bts "$PWD/work/qemu"; } >build.log 2>&1; then
    tail -n 20 build.log
    die "could not build QEMU; see $PWD/build.log"
  fi
  mv work/qemu/out/qemu-system-x86_64 .
  rm -rf work
}

# Sets the array qemu to the emulator and its processor: all that QEMU can do, calling itself a
# Skylake. Builds the emulator if the model has changed. SMAP is off because QEMU 7.2 pops the stack
# of a far return with supervisor rights, which crashes the guest.
find_bts_emulator() {
  local hash directory
  hash=$(cat "$project_root"/tests/qemu/{bts_model.c,hooks.patch,devices.mak,cc} \
    <(declare -f compile_qemu_bts) | sha256sum)
  directory=$cache_dir/qemu-bts/${hash:0:20}
  need_packages "${emulator_packages[@]}"
  cached "$directory" build_qemu_bts
  # shellcheck disable=SC2034,SC2054  # The result; its commas are QEMU's.
  qemu=("$directory/qemu-system-x86_64" -L /usr/share/qemu -L /usr/share/seabios
    -cpu max,vendor=GenuineIntel,family=6,model=94,stepping=3,smap=off)
}
