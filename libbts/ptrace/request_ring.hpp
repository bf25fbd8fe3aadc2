// SPDX-License-Identifier: MIT
#pragma once

#include <ptrace_bts.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "support/proc_files.hpp"
#include "support/unique_fd.hpp"

namespace bts::emulation {

// A ring in the tracer's memory, laid out and written as <ptrace_bts.h> says the module's is.
//
// The descriptor of OPEN is a sealed memory file: the state, the records, and one notice at its
// very end. A descriptor that has news is positioned at that notice, and any other behind it.
class request_ring {
 public:
  // Null if there is no memory. Takes over the newest records of `earlier`, and its counts.
  static std::unique_ptr<request_ring> create(std::uint32_t capacity, const request_ring* earlier);
  request_ring(const request_ring&) = delete;
  request_ring& operator=(const request_ring&) = delete;
  ~request_ring();

  [[nodiscard]] const ptrace_bts_state& state() const { return *state_; }
  [[nodiscard]] std::uint64_t held() const { return state_->written - state_->oldest; }
  [[nodiscard]] std::uint64_t room() const { return state_->capacity - held(); }
  [[nodiscard]] const ptrace_bts_record& at(std::uint64_t sequence) const {
    return records()[sequence % state_->capacity];
  }

  void append(std::span<const ptrace_bts_record> oldest_first);
  // Counts branches that were overwritten before they got here, and so drops all that is held.
  void skip(std::uint64_t branches);
  void clear();
  void set_usage(cpu_usage usage);
  // `status` is any but PTRACE_BTS_LIVE.
  void freeze(std::uint64_t status);

  // Returns the descriptor, which is the caller's.
  long open(std::uint64_t watermark);
  [[nodiscard]] bool was_opened() const { return static_cast<bool>(file_); }
  // The least that a descriptor has, or 0.
  [[nodiscard]] std::uint64_t watermark() const;
  // Gives a notice to each descriptor that is due one.
  void notify();

  // Whether the descriptor is one that open() has given, for this ring or another.
  static bool is_descriptor(int descriptor);
  // What poll would say of it if it were the module's.
  static short poll_events(int descriptor);

 private:
  struct reader {
    int descriptor;
    std::uint64_t watermark;
    std::uint64_t reported;  // How many records had been written at its last notice.
    bool has_notice = false;
  };

  request_ring(void* memory, std::size_t size);
  [[nodiscard]] ptrace_bts_record* records() const;
  [[nodiscard]] __u64& counter(std::size_t index) const;
  [[nodiscard]] ptrace_bts_notice& notice() const;
  long move_to_file();
  // Makes the changes of `change` one step for a reader of the mapping.
  template <typename Change>
  void update(Change change);

  ptrace_bts_state* state_;
  std::size_t size_;  // Up to the end of the notice.
  unique_fd file_;
  std::vector<reader> readers_;
};

}  // namespace bts::emulation
