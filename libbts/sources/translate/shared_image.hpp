// SPDX-License-Identifier: MIT
#pragma once

#include <map>

#include "maps/code_tracker.hpp"
#include "sources/translate/region_plan.hpp"

namespace bts::translate {

// A part of a file that processes map as code, and that is translated once for all of them.
//
// Each process has it at another address, so it is translated under addresses of its own, in a
// range that its number selects. A process adds its *bias* to get the program's.
//
// Its bytes come from the file, never from a process, which could so choose what others run.
class shared_image {
 public:
  // Leaves room for all that a 32-bit displacement can reach, on both sides of the largest image.
  static constexpr unsigned number_shift = 34;
  static constexpr std::uint64_t most_bytes = 1 << 30;

  struct identity {
    file_identity file;
    file_version version;
    std::uint64_t file_offset = 0;
    std::uint64_t size = 0;
    // Only in the lowest 2 GiB, where programs that can't move are. Code can use such addresses
    // directly, which is faster.
    std::uint64_t fixed_address = 0;
    friend auto operator<=>(const identity&, const identity&) = default;
  };

  // Lets region_store read the image, through a process that has it in `area`.
  class reader final : public code_source {
   public:
    reader(shared_image& image, pid_t tid, const code_area& area);
    std::size_t read(std::uint64_t address, std::span<std::uint8_t> out) override;
    [[nodiscard]] bool has_failed() const override { return has_failed_; }

   private:
    const bytes* chunk(std::uint64_t position);

    shared_image& image_;
    pid_t tid_;
    const code_area& area_;
    unique_fd file_;
    bool has_failed_ = false;
  };

  static identity identify(const code_area& area);

  shared_image(std::uint32_t number, const identity& what) : number_(number), what_(what) {}

  [[nodiscard]] std::uint32_t number() const { return number_; }
  [[nodiscard]] const identity& what() const { return what_; }
  [[nodiscard]] address_range range() const;

  // Whether the file still has all the bytes that were read from it. Its version can't tell, since
  // a write through a mapping need not change that.
  [[nodiscard]] bool matches(int file) const;

  // Set once a process has taken a direct branch out of it, which could never be linked.
  bool is_entangled = false;

 private:
  // False on an error. Beyond the end of the file it gives as much as a mapping would.
  bool read_chunk(int file, std::uint64_t position, bytes& out) const;

  std::uint32_t number_;
  identity what_;
  std::map<std::uint64_t, bytes> chunks_;  // By their positions in the image.
};

}  // namespace bts::translate
