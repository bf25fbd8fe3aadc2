// SPDX-License-Identifier: MIT
// The arguments of calls, as far as the code alone shows them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace bts {

struct call_in_code {
  std::uint64_t address = 0;
  std::uint64_t next = 0;    // The address after it.
  std::uint64_t target = 0;  // 0 unless it is direct.
  // The first two, where they are constants such as the address of a global.
  std::array<std::optional<std::uint64_t>, 2> arguments;
};

// The calls of a function, and its jumps to other code, by address. It is read from start to end,
// not along its branches, so a constant that lasts across calls may now and then be a wrong one.
// 32-bit code passes arguments on the stack, and none of those are known.
std::vector<call_in_code> find_calls(std::span<const std::uint8_t> function, std::uint64_t address,
                                     bool is_32_bit);

// The instructions of a function from which a path leads to the one that holds `position`.
std::set<std::uint64_t> find_instructions_before(std::span<const std::uint8_t> function,
                                                 std::uint64_t address, bool is_32_bit,
                                                 std::uint64_t position);

}  // namespace bts
