// SPDX-License-Identifier: MIT
// libdw works a frame's rule out anew for each step, and a stack that has overflowed takes the same
// step half a million times. This keeps a rule of the usual form, to take that step again.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <elfutils/libdw.h>

#include "x86/stack_frames.hpp"

namespace bts {

// The canonical frame address (CFA) is a register plus a constant, and all that the frame has saved
// lies at a constant offset from that.
class offset_rule {
 public:
  // Nothing if the frame's rule has any other form. The return address follows `register_count`
  // general registers.
  static std::optional<offset_rule> of(Dwarf_Frame* frame, std::size_t register_count);

  // Nothing if the register that the CFA is counted from is not known.
  [[nodiscard]] std::optional<frame_registers> caller_of(frame_registers frame,
                                                         const word_reader& read) const;

 private:
  enum class whereabouts { lost, stored_at_offset, is_offset };
  struct changed_register {
    std::size_t number;
    whereabouts kind;
    std::uint64_t offset;  // From the CFA.
  };

  std::size_t base_register_ = 0;
  std::uint64_t base_offset_ = 0;
  std::vector<changed_register> changes_;
};

}  // namespace bts
