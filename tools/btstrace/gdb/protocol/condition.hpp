// SPDX-License-Identifier: MIT
// Evaluates breakpoint conditions, which GDB sends as "agent expression" bytecode.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace bts::gdb {

// The stopped thread. Either function may fail.
struct condition_context {
  std::function<std::optional<std::uint64_t>(std::uint64_t number)> read_register;
  std::function<std::optional<std::uint64_t>(std::uint64_t address, std::size_t size)> read_memory;
};

// Takes any bytes, in bounded time and space. Returns nothing if they fault, do not end, or need
// floating point or trace variables; the caller then stops and lets GDB decide.
std::optional<std::uint64_t> evaluate_condition(std::string_view bytecode,
                                                const condition_context& context);

}  // namespace bts::gdb
