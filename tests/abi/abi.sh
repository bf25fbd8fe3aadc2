# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Comparing a library with a release of it, through libabigail. A release is a folder that holds
#   libbts.abi  its exported functions and the types that they reach, as abidw writes them
#   include/    its public headers
#   examples/   the source of its examples
#   traces/     files that it wrote, each with what it reads from them in a .txt beside it
# Needs common.sh.
# shellcheck disable=SC2154  # common.sh sets project_root.

# gather_headers CHECKOUT FOLDER: puts the public headers where they are once installed.
gather_headers() {
  mkdir -p "$2/bts"
  cp "$1"/libbts/include/bts/* "$1/kernel/uapi/ptrace_bts.h" "$2/bts"
}

# describe_library LIBRARY INCLUDE_FOLDER
describe_library() {
  abidw --exported-interfaces-only --headers-dir "$2" --drop-private-types --no-show-locs \
    --no-corpus-path --no-comp-dir-path --no-elf-needed --no-parameter-names --short-locs "$1"
}

# Prints a program with a function for each type that the headers in folder $1 define. Some are
# reached by no function of the library: most of C's enumerations, and the module's structs.
# An array's size shows what abidiff would miss: whether the type may be passed in registers.
name_each_type() {
  local header scope
  for header in "$1"/bts/*; do
    echo "#include <bts/${header##*/}>"
    [[ $header == *.hpp ]] && scope=bts:: || scope=
    sed -nE "s/^(struct|class|enum)( class)?( BTS_API)? (\w+)( final)?( : [^{]*)? \{.*/\1 \4/p" "$header" |
      while read -r kind name; do
        [[ $name != result ]] || continue # A template.
        echo "void use($kind $scope$name*) {}"
        echo "char copying_${name}[1 + __is_trivially_copyable($kind $scope$name)];"
      done
  done
}

# compile_types INCLUDE_FOLDER SOURCE LIBRARY
compile_types() {
  c++ -std=c++20 -g -femit-class-debug-always -shared -fPIC -I "$1" "$2" -o "$3"
}

# Prints abidiff's account of each change. Its status has bit 0 or 1 set if it could not compare.
list_changes() {
  local status=0
  abidiff --exported-interfaces-only --no-default-suppression --no-added-syms \
    --no-show-locs --drop-private-types "$@" >changes || status=$?
  ((status % 4 == 0)) || die "abidiff failed with status $status"
  # The summaries count additions too.
  ((status == 0)) || sed -E '/^$|summary:/d' changes
}

# changes_since RELEASE LIBRARY INCLUDE_FOLDER: prints nothing if all that is new are functions,
# types and enumerators. Leaves files in the current folder.
changes_since() {
  list_changes --headers-dir2 "$3" "$1/libbts.abi" "$2"
  name_each_type "$1/include" >types.cpp
  compile_types "$1/include" types.cpp released-types.so
  compile_types "$3" types.cpp current-types.so || die "a released type is gone"
  list_changes released-types.so current-types.so
}

# build_dumper INCLUDE_FOLDER LIBRARY_FOLDER: makes ./dump_trace.
build_dumper() {
  cc -I "$1" "$project_root/tests/abi/dump_trace.c" -o dump_trace -L "$2" -Wl,-rpath,"$2" -lbts
}
