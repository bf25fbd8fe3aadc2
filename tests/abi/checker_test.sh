#!/bin/bash
# SPDX-License-Identifier: MIT
# The ABI check fails for each kind of break in a small library, and passes each kind of addition.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../install/common.sh"
# shellcheck source=tests/abi/abi.sh
source "$project_root/tests/abi/abi.sh"

cat >header <<'END'
typedef int bts_id;
enum bts_colour { BTS_RED, BTS_GREEN };
struct bts_sized { unsigned long size; int first; int second; };
struct bts_fixed { long wide; char narrow; };
extern "C" int bts_count(struct bts_sized*, bts_id);
namespace bts {
struct sink { virtual ~sink(); virtual void open() = 0; virtual void close() = 0; };
struct point { int x; };
point origin();
}
END
cat >source <<'END'
#include "sample.h"
struct hidden { int a; } unused;
int bts_count(struct bts_sized*, bts_id) { return 0; }
bts::sink::~sink() {}
bts::point bts::origin() { return {}; }
END

# Lists the library's ABI after the sed script $1 has edited it.
list_edited() {
  sed "$1" header >sample.h
  sed "$1" source >sample.cpp
  c++ -g -shared -fPIC -Wl,--version-script="$project_root/libbts/libbts.map" sample.cpp -o sample.so
  list_abi sample.so sample.h
}

# judged VERDICT WHAT SED_SCRIPT
judged() {
  local verdict=compatible
  list_edited "$3" >current
  [[ $(cat header source) != "$(cat sample.h sample.cpp)" ]] || die "nothing was edited for: $2"
  compare_abi baseline current 2>/dev/null || verdict=broken
  expect "$2" "$1" "$verdict"
}

list_edited '' >baseline
judged broken "a function removed" '/bts_count/d'
judged broken "a C parameter added" 's/bts_id)/bts_id, int)/'
judged broken "a typedef widened" 's/typedef int/typedef long/'
judged broken "a C++ return type changed" 's/\(bts::\)\?point \(.*origin\)/long \2/'
judged broken "an enumerator renumbered" 's/BTS_RED,/BTS_RED, BTS_BLUE,/'
judged broken "two fields swapped" 's/int first; int second;/int second; int first;/'
judged broken "a field put into a sized struct" 's/int first;/int zeroth; &/'
judged broken "a field put into the padding of a plain struct" 's/char narrow;/& char more;/'
judged broken "virtual functions swapped" 's/open\(.*\)close/close\1open/'
judged broken "a virtual function added" 's/close() = 0;/& virtual void more() = 0;/'
judged broken "a destructor added" 's/int x;/& ~point() {}/'
judged compatible "a function added" 's/^int bts_count.*/& extern "C" void bts_more() {}/'
judged compatible "a method added" 's/int x;/& int twice();/; s/^bts::sink.*/& int bts::point::twice() { return 2; }/'
judged compatible "an enumerator appended" 's/BTS_GREEN/&, BTS_BLUE/'
judged compatible "a sized struct extended" 's/int second;/& long third;/'
judged compatible "a private type changed" 's/int a;/long b;/'
