#!/bin/bash
# SPDX-License-Identifier: MIT
# The ABI check reports each kind of break in a small library, and passes over harmless additions.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../install/common.sh"
# shellcheck source=tests/abi/abi.sh
source "$project_root/tests/abi/abi.sh"

cat >c_header <<'END'
typedef int bts_id;
enum bts_colour { BTS_RED, BTS_GREEN };
struct bts_sized { unsigned long size; int first; int second; };
struct bts_fixed { long wide; char narrow; };
extern "C" int bts_count(struct bts_sized*, bts_id);
END
cat >header <<'END'
namespace bts {
struct sink { virtual ~sink(); virtual void open() = 0; virtual void close() = 0; };
struct point { int x; };
point origin();
}
END
cat >source <<'END'
#include <bts/sample.h>
#include <bts/sample.hpp>
struct hidden { int a; } unused;
int bts_count(struct bts_sized*, bts_id) { return 0; }
bts::sink::~sink() {}
bts::point bts::origin() { return {}; }
END

# build_edited SED_SCRIPT: makes sample.so, with its header in include/.
build_edited() {
  mkdir -p include/bts
  sed "$1" c_header >include/bts/sample.h
  sed "$1" header >include/bts/sample.hpp
  sed "$1" source >sample.cpp
  c++ -g -shared -fPIC -I include -Wl,--version-script="$project_root/libbts/libbts.map" \
    sample.cpp -o sample.so
}

# judged VERDICT WHAT SED_SCRIPT
judged() {
  local verdict=compatible
  build_edited "$3"
  [[ $(cat c_header header source) != "$(cat include/bts/* sample.cpp)" ]] ||
    die "nothing was edited for: $2"
  changes_since "$PWD/release" sample.so "$PWD/include" >report
  [[ ! -s report ]] || verdict=changed
  expect "$2" "$1" "$verdict"
}

build_edited ''
mkdir release
cp -r include release
describe_library sample.so "$PWD/include" >release/libbts.abi
judged changed "a function removed" '/bts_count/d'
judged changed "a C parameter added" 's/bts_id)/bts_id, int)/'
judged changed "a typedef widened" 's/typedef int/typedef long/'
judged changed "a C++ return type changed" 's/\(bts::\)\?point \(.*origin\)/long \2/'
judged changed "an enumerator renumbered" 's/BTS_RED,/BTS_RED, BTS_BLUE,/'
judged changed "two fields swapped" 's/int first; int second;/int second; int first;/'
judged changed "a field put into a sized struct" 's/int first;/int zeroth; &/'
judged changed "a sized struct extended" 's/int second;/& long third;/'
judged changed "a field put into the padding of a plain struct" 's/char narrow;/& char more;/'
judged changed "virtual functions swapped" 's/open\(.*\)close/close\1open/'
judged changed "a virtual function added" 's/close() = 0;/& virtual void more() = 0;/'
judged changed "a destructor added" 's/int x;/& ~point() {}/'
judged compatible "a function added" 's/^int bts_count.*/& extern "C" void bts_more() {}/'
judged compatible "a method added" 's/int x;/& int twice();/; s/^bts::sink.*/& int bts::point::twice() { return 2; }/'
judged compatible "an enumerator appended" 's/BTS_GREEN/&, BTS_BLUE/'
judged compatible "a private type changed" 's/int a;/long b;/'
