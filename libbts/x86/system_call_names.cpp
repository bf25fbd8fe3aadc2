// SPDX-License-Identifier: MIT
#include <algorithm>
#include <span>

#include <bts/system_calls.hpp>

namespace bts {
namespace {

struct named_call {
  int number;
  const char* name;
};

// The build makes both lists from the kernel's headers.
constexpr named_call named_calls_64[] = {
#include "system_calls_64.inc"
};
constexpr named_call named_calls_32[] = {
#include "system_calls_32.inc"
};

}  // namespace

std::string_view system_call_name(int number, bool is_32_bit) {
  using table = std::span<const named_call>;
  const table calls = is_32_bit ? table(named_calls_32) : table(named_calls_64);
  const auto found = std::ranges::find(calls, number, &named_call::number);
  return found == calls.end() ? std::string_view() : found->name;
}

}  // namespace bts
