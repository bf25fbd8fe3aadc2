// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sources/translate/shared_cache.hpp"

namespace bts::translate {

// The images whose shared translations one address space runs, and where it has them.
//
// An image is *bound* when a thread first runs in it. Whatever shared code can't do for one process
// alone, such as change or hold a breakpoint, unbinds it, and the process translates that code for
// itself from then on. An image is never bound twice, so its bias holds for every record.
class image_bindings {
 public:
  image_bindings(shared_cache& shared, cache_view arena_memory, const address_space& space);

  // As region_store::translate(), with a program's address. Null if the area is not to be shared.
  const region_store::entry* translate(pid_t tid, const code_area& area,
                                       const fixed_routines& routines,
                                       region_store::request wanted);
  // A thread has come by a direct branch to the point at `at`.
  void note_direct_branch(offset at);
  // Unbinds what overlaps the range, and gets all threads out of it. True if there was any.
  bool invalidate(address_range range);
  // The same for all images, and none is bound again.
  bool close();

  // For an address of an image. Nothing if that has never been bound.
  [[nodiscard]] std::optional<std::uint64_t> bias_of(std::uint64_t address) const {
    const std::uint64_t number = address >> shared_image::number_shift;
    if (number >= biases_.size() || biases_[number] == no_bias) return std::nullopt;
    return biases_[number];
  }
  // By the numbers of the images. A real bias is a multiple of the page size.
  [[nodiscard]] std::span<const std::uint64_t> biases() const { return biases_; }
  static constexpr std::uint64_t no_bias = 1;

 private:
  struct binding {
    shared_image* image;
    address_range range;  // In the program.
    std::uint64_t bias;
    bool is_bound = true;
    bool may_be_running = true;  // After it is unbound, a thread stays in it up to its next stop.
  };

  binding* find_or_bind(pid_t tid, const code_area& area, std::uint64_t pc);
  [[nodiscard]] bool may_bind(const code_area& area) const;
  binding& bind(shared_image& image, address_range range);
  void unbind(binding& bound);
  void wait_until_all_have_stopped() const;

  shared_cache& shared_;
  binding_tables& tables_;
  const address_space& space_;
  std::vector<binding> bindings_;  // In the order of binding_tables::ranges.
  std::vector<std::uint64_t> biases_;
  std::vector<address_range> refused_;  // So that their files are not looked at again.
  bool is_closed_ = false;
};

}  // namespace bts::translate
