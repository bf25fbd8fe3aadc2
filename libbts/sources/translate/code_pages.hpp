// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <memory>

#include "sources/traced_thread.hpp"
#include "x86/instruction.hpp"

namespace bts::translate {

// Copies of the pages of code that were last translated from, since the next region is often near.
class code_pages {
 public:
  // A page, and enough of the next for an instruction that straddles them.
  struct window {
    address_range wanted;
    std::size_t size = 0;  // Of what could be read; 0 once it is out of date.
    std::uint32_t rseq_signature = 0;
    bool has_rseq_signature = false;
    std::array<std::uint8_t, page_size + max_instruction_length> code;
  };

  // The result is valid until the next call.
  const window& around(std::uint64_t pc, const code_region& mapping, const process_memory& memory,
                       std::uint32_t rseq_signature);
  void forget(address_range changed);

 private:
  std::array<std::unique_ptr<window>, 128> windows_;  // By the page's number.
};

}  // namespace bts::translate
