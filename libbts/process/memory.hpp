// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>

#include "process/tracee.hpp"
#include "support/unique_fd.hpp"

namespace bts {

// The memory of one address space, whatever its protection and whether or not its threads run.
//
// It goes through /proc/TID/mem. Newer kernels let that override a page's protection only while
// the thread that it was opened through is alive and traced (proc_mem.force_override=ptrace), or
// never. So it is opened again when that thread leaves, and a write falls back on ptrace.
class process_memory {
 public:
  // Until this succeeds, nothing can be read or written.
  result<void> open(pid_t tid);
  [[nodiscard]] bool is_open() const { return static_cast<bool>(file_); }
  // False once no thread has the address space that it was opened for, as after an exec.
  [[nodiscard]] bool is_in_use() const;

  // The threads that the memory can be reached through. Each must be removed before it exits.
  void add_thread(const tracee& thread) { threads_.insert(&thread); }
  void remove_thread(const tracee& thread);

  // Returns the part of `out` that could be filled.
  [[nodiscard]] std::span<std::uint8_t> read(std::uint64_t address,
                                             std::span<std::uint8_t> out) const;
  result<void> write(std::uint64_t address, std::span<const std::uint8_t> data) const;

  template <typename T>
  [[nodiscard]] std::optional<T> read_value(std::uint64_t address) const {
    T value;
    const std::span out(reinterpret_cast<std::uint8_t*>(&value), sizeof value);
    return read(address, out).size() == out.size() ? std::optional(value) : std::nullopt;
  }

  template <typename T>
  result<void> write_value(std::uint64_t address, const T& value) const {
    return write(address, {reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }

 private:
  // A descriptor that is as good as any that can be had.
  [[nodiscard]] int descriptor() const;
  // Returns how much it wrote.
  [[nodiscard]] std::size_t poke(std::uint64_t address, std::span<const std::uint8_t> data) const;

  std::set<const tracee*> threads_;
  mutable unique_fd file_;
  mutable pid_t opened_through_ = 0;  // 0 once that thread has left.
};

}  // namespace bts
