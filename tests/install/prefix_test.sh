#!/bin/bash
# SPDX-License-Identifier: MIT
# `cmake --install` gives a tree that works wherever it is moved, through CMake and pkg-config.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

cmake --install "$build_dir" --prefix "$scratch/first" >/dev/null
mv first prefix
prefix=$scratch/prefix
expect "the version" "btstrace $BTS_VERSION" "$("$prefix/bin/btstrace" --version)"
if grep -rIlF -e "$project_root/" -e "$scratch/first" "$prefix"; then
  die "the files above name the checkout or the prefix"
fi

manual=$prefix/share/doc/btstrace
linked=$(grep -ohP '\]\(\K[^):#]+(?=[)#])' "$manual"/*.md | sort -u)
for page in $linked; do
  [[ -e $manual/$page ]] || die "the manual links to $page, which is not installed"
done

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name libbts.pc)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs "libbts = $BTS_VERSION")
flags+=("-Wl,-rpath,$(pkg-config --variable=libdir libbts)")
cc -std=c99 -pedantic -Wall -Wextra -Werror "$project_root/tests/install/consumer/main.c" \
  "${flags[@]}" -o through_pkg_config
expect "the program built through pkg-config" "libbts $BTS_VERSION: 8 branches" \
  "$(./through_pkg_config "$build_dir/bin/countdown")"

# shellcheck disable=SC2016  # The backquotes are Markdown's.
sed -n '/^```cpp$/,/^```$/{/```/!p}' "$project_root/docs/library.md" >guide.cpp
sed -n '/^\.EX$/,/^\.EE$/{/^\./d; s/\\-/-/g; s/\\e/\\/g; p}' "$project_root/docs/man/libbts.3" >manual.c
c++ -std=c++20 -Wall -Werror guide.cpp "${flags[@]}" -o guide
cc -Wall -Werror manual.c "${flags[@]}" -o manual
for example in guide manual; do
  expect "the branches from the example in the $example" 10 "$("./$example" | grep -c ' -> ')"
done

cc "$prefix/share/doc/libbts-dev/examples/requests.c" -I"$prefix/include" -o requests
expect "the wild jumps that the example finds under the shim" 2 \
  "$(LD_PRELOAD=$(find "$prefix" -name libbts-ptrace.so) \
    ./requests "$build_dir/bin/countdown" crash | grep -c ' -> 0x10$')"

cmake -G Ninja -S "$project_root/tests/install/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix"
cmake --build consumer
expect "the program built through find_package" "libbts $BTS_VERSION: 8 branches" \
  "$(consumer/consumer "$build_dir/bin/countdown")"

# Each header compiles alone, and draws in none of the libraries that libbts uses.
for header in "$prefix"/include/bts/*; do
  c++ -std=c++20 -pedantic -Wall -Wextra -Werror -I"$prefix/include" -fsyntax-only -MD -MF included \
    -include "$header" -x c++ /dev/null
  if grep -E 'Zydis|elfutils|libelf|zstd|fmt/|capability' included; then
    die "$header includes the headers above"
  fi
done
