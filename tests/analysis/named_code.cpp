// SPDX-License-Identifier: MIT
// Functions and lines for code_search_test.cpp to find. It stops itself once it is loaded.
#include <csignal>
#include <cstring>

#define KEPT [[gnu::noinline, gnu::used]]

namespace geometry {
struct shape {
  KEPT int area(int scale) const { return scale * 3; }
  KEPT int area(const char* unit, long scale) const { return *unit + scale; }
  KEPT bool operator<(const shape& other) const { return this < &other; }
};
template <typename T>
[[gnu::noinline]] T larger(T a, T b) {
  return a > b ? a : b;
}
template int larger(int, int);
template long larger(long, long);
KEPT int handle_request(int number) {
  return number + 5;
}
}  // namespace geometry

namespace {
volatile int counter;
[[gnu::always_inline]] inline void count() {
  counter = counter + 1;  // The inlined line.
}
}  // namespace

extern "C" KEPT int handle_request(int number) {
  count();
  // The empty line.
  //
  //
  counter = number;  // The line after it.
  count();
  return number;
}
extern "C" int other_name(int) noexcept __attribute__((alias("handle_request")));

// The line between functions.
//
//
int main(int /*argc*/, char** argv) {
  return std::raise(SIGUSR1) + static_cast<int>(std::strlen(argv[0]));
}
