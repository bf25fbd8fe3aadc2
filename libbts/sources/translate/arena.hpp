// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <vector>

#include "sources/traced_thread.hpp"
#include "sources/translate/layout.hpp"

namespace bts::translate {

// Part of the arena, as the tracer sees it.
class shared_view {
 public:
  static result<shared_view> map(int file, std::uint64_t start, std::uint64_t size);
  shared_view(shared_view&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  shared_view& operator=(shared_view&&) = delete;
  ~shared_view();
  [[nodiscard]] std::uint8_t* data() const { return data_; }

 private:
  shared_view(std::uint8_t* data, std::uint64_t size) : data_(data), size_(size) {}
  std::uint8_t* data_;
  std::uint64_t size_;
};

struct thread_slot {
  std::uint64_t address = 0;  // In the program.
  std::uint8_t* data = nullptr;
};

// One sealed memfd, mapped into the program and into the tracer; see layout.hpp. The program
// keeps no descriptor for it, and neither its children nor its core files get it.
class arena {
 public:
  // `thread` must be able to take injected calls, here and below.
  static result<std::unique_ptr<arena>> create(traced_thread& thread, std::uint64_t cache_bytes);
  void unmap(traced_thread& thread) const;

  [[nodiscard]] address_range range() const;
  [[nodiscard]] std::uint64_t address(offset at) const { return base_ + at; }
  [[nodiscard]] std::uint8_t* data(offset at) const { return fixed_part_.data() + at; }
  [[nodiscard]] offset cache_end() const { return cache_end_; }

  result<thread_slot> take_slot(traced_thread& thread);
  // Gives back the slot, and the memory of a buffer that had grown by `growth` bytes.
  void return_slot(thread_slot slot, std::uint64_t growth);
  // Sets slots aside for threads to come, if `future` would not let us add them then.
  void prepare_for(traced_thread& thread, const call_policy& future);
  // Bounds the memory of all the buffers together.
  bool allow_growth(std::uint64_t bytes);

  arena(unique_fd file, shared_view fixed_part, std::uint64_t base, offset cache_end)
      : file_(std::move(file)),
        fixed_part_(std::move(fixed_part)),
        base_(base),
        cache_end_(cache_end) {}

 private:
  result<void> add_slot(injector& calls);

  unique_fd file_;
  shared_view fixed_part_;
  std::uint64_t base_;
  offset cache_end_;
  std::vector<shared_view> slots_;
  std::vector<thread_slot> free_slots_;
  std::uint64_t growth_ = 0;
};

}  // namespace bts::translate
