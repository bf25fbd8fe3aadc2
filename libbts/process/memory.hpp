// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>

#include <bts/error.hpp>

#include "support/unique_fd.hpp"

namespace bts {

// The memory of one address space, whatever its protection and whether or not its threads run.
class process_memory {
 public:
  // Until this succeeds, nothing can be read or written.
  result<void> open(pid_t tid);
  [[nodiscard]] bool is_open() const { return static_cast<bool>(file_); }

  // Returns the part of `out` that could be filled.
  [[nodiscard]] std::span<std::uint8_t> read(std::uint64_t address,
                                             std::span<std::uint8_t> out) const;
  result<void> write(std::uint64_t address, std::span<const std::uint8_t> data) const;

  template <typename T>
  [[nodiscard]] std::optional<T> read_value(std::uint64_t address) const {
    T value;
    if (read(address, {reinterpret_cast<std::uint8_t*>(&value), sizeof value}).size() <
        sizeof value)
      return std::nullopt;
    return value;
  }

  template <typename T>
  result<void> write_value(std::uint64_t address, const T& value) const {
    return write(address, {reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }

 private:
  unique_fd file_;
};

}  // namespace bts
