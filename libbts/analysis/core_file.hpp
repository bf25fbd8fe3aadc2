// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <bts/error.hpp>
#include <bts/event.hpp>

#include "support/address_range.hpp"
#include "symbols/elf_image.hpp"

namespace bts {

struct core_thread {
  pid_t tid = 0;
  int signal = 0;
  registers regs{};
  bytes vector_state;  // The FXSAVE area; empty if the core has none.
  std::optional<siginfo_t> signal_info;
};

// A core dump of a 64-bit process. It is not trusted, and may have been cut short.
class core_file {
 public:
  static result<core_file> open(const std::string& path);

  // Never empty. The one that the signal struck comes first.
  [[nodiscard]] const std::vector<core_thread>& threads() const { return threads_; }
  // To the end of its segment. Empty for memory that was not dumped, as unchanged files are not.
  [[nodiscard]] std::span<const std::uint8_t> memory_at(std::uint64_t address) const {
    return image_->at_address(address);
  }
  // Whether anything was mapped there, dumped or not.
  [[nodiscard]] bool maps_any_of(address_range range) const;

 private:
  void take_note(std::uint32_t type, std::span<const std::uint8_t> contents);

  std::unique_ptr<elf_image> image_;
  std::vector<core_thread> threads_;
};

}  // namespace bts
