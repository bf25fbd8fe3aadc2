// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include <bts/process_image.hpp>

#include "analysis/core_file.hpp"
#include "analysis/resolver_state.hpp"
#include "support/address_range.hpp"

namespace bts {

// The part of a process_image that its threads share: the images, their constants, and all code.
class final_code {
 public:
  // As `witness` saw it at its end. `core` may be null.
  final_code(resolver::implementation& code, thread_id witness, const core_file* core);

  // The program comes first, if its file can be had.
  [[nodiscard]] std::span<const loaded_image* const> images() const { return listed_; }

  // Both give the bytes from `address` on, as far as they are known and lie together.
  [[nodiscard]] std::span<const std::uint8_t> code_at(std::uint64_t address) const;
  [[nodiscard]] std::span<const std::uint8_t> constants_at(std::uint64_t address) const;

  // As process_image::holds_code().
  [[nodiscard]] bool holds(thread_id thread, sequence_number sequence, std::uint64_t first,
                           std::uint64_t last) const;

 private:
  struct placed_image : loaded_image {
    address_range extent;
    struct constant_segment {
      std::uint64_t address = 0;
      std::span<const std::uint8_t> contents;
    };
    std::vector<constant_segment> constants;
  };

  void add_image(const code_mapping& mapping, bool was_unloaded);
  const elf_file* describe_file(const elf_image& file, bool is_whole_file = true);
  static void read_segments(placed_image& image, const elf_image& binary);
  [[nodiscard]] const placed_image* image_in(address_range range) const;
  [[nodiscard]] code_state state_at(std::uint64_t address) const;
  [[nodiscard]] std::span<const std::uint8_t> contents_of(const code_state& state,
                                                          std::uint64_t address) const;

  resolver::implementation& code_;
  thread_id witness_;
  const core_file* core_;
  std::deque<elf_file> files_;
  std::deque<placed_image> images_;
  std::vector<const loaded_image*> listed_;
};

}  // namespace bts
