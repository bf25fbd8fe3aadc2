// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <bts/call_stack.hpp>

namespace bts {

// The function that holds a place, with its cold part counted in; null if that is not known.
inline const function_info* whole_function(const place* where) {
  return where && where->function ? where->function->whole : nullptr;
}

// One of the stacks that a thread runs on. Each search answers with how many frames remain if
// execution goes on at the target, and takes the innermost match.
struct thread_stack {
  using depth = std::optional<std::size_t>;

  // In place of a call's length: no instruction made the call, so it returns to its very site.
  static constexpr std::uint8_t made_up_call = UINT8_MAX;

  // Where setjmp returned to, and so where a longjmp may.
  struct saved_context {
    std::uint64_t address;
    std::size_t depth;
  };

  // The frame that the innermost one's tail calls began from.
  [[nodiscard]] std::size_t chain_base() const {
    std::size_t base = frames.size() - 1;
    while (frames[base].origin == frame_origin::tail_call) --base;
    return base;
  }

  [[nodiscard]] bool returns_to(std::size_t index, std::uint64_t address) const {
    constexpr std::uint64_t shortest_call = 2, longest_call = 15;
    if (frames[index].origin != frame_origin::call) return false;
    const std::uint64_t distance = address - frames[index].call_site->address;
    if (call_lengths[index] == made_up_call) return distance == 0;
    if (call_lengths[index] != 0) return distance == call_lengths[index];
    return distance >= shortest_call && distance <= longest_call;
  }

  [[nodiscard]] depth find_plain_return(const place& target) const;
  [[nodiscard]] depth find_return_address(const place& target) const;
  [[nodiscard]] depth find_saved_context(const place& target) const;
  [[nodiscard]] depth find_landing_pad(const place& target) const;
  [[nodiscard]] depth find_function(const place& target) const;

  std::uint64_t id = 0;
  std::vector<call_frame> frames;
  std::vector<std::uint8_t> call_lengths;  // For each frame; 0 if that is not known.
  std::vector<saved_context> contexts;     // By depth.
  // The frames below are callers that the replay has yet to reach. Searches don't see them, so
  // that they can't change its course.
  std::size_t floor = 0;
};

}  // namespace bts
