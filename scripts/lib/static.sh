# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Links btstrace so that it needs no other file. Needs common.sh.
# shellcheck disable=SC2154  # common.sh sets project_root, build_dir and cache_dir.

# Debian has no static Zydis or fmt. Leaves both in libmissing.a, built from Debian's sources.
# Of Zycore, Zydis needs only the headers.
build_missing_archive() {
  say "building static Zydis and fmt, once"
  fetch_sources work fmtlib zydis >/dev/null
  printf '%s\n' work/zydis/src/*.c |
    xargs -d '\n' -n 8 -P "$(nproc)" cc -O2 -w -c -DNDEBUG -DZYCORE_STATIC_BUILD -DZYDIS_STATIC_BUILD \
      -Iwork/zydis/include -Iwork/zydis/src
  c++ -std=c++20 -O2 -w -c -Iwork/fmtlib/include work/fmtlib/src/format.cc
  ar rcs libmissing.a ./*.o
  rm -r work ./*.o
}

# link_static OUTPUT: from the objects of the btstrace in build_dir.
link_static() {
  local versions archive_dir
  need_packages "${static_packages[@]}"
  versions=$(dpkg-query -W libfmt-dev libzydis-dev | sha256sum)
  archive_dir=$cache_dir/static/${versions:0:20}
  cached "$archive_dir" build_missing_archive
  # The linker would warn of the name services, which the stand-ins take care of.
  c++ -static-pie -s -o "$1" -Wl,--no-warnings,--gc-sections,--wrap=dlopen,-z,relro,-z,now \
    -x c "$project_root/packaging/static_stand_ins.c" -x none \
    -Wl,--start-group "@$build_dir/static-link-inputs" "$archive_dir/libmissing.a" -Wl,--end-group
}
