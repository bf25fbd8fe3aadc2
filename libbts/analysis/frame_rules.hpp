// SPDX-License-Identifier: MIT
// The call frame information of one ELF image (.eh_frame and .debug_frame), applied by libdw.
#pragma once

#include <cstdlib>
#include <memory>
#include <optional>
#include <unordered_map>

#include <elfutils/libdwfl.h>

#include "analysis/offset_rule.hpp"
#include "symbols/elf_image.hpp"
#include "x86/stack_frames.hpp"

namespace bts {

class frame_rules {
 public:
  enum class rule { none, has_caller, outermost };

  // The image must outlive this.
  explicit frame_rules(const elf_image& image);
  frame_rules(const frame_rules&) = delete;
  frame_rules& operator=(const frame_rules&) = delete;

  // What the image says of a frame that is at an ELF address.
  rule rule_at(std::uint64_t elf_address);
  // The registers of such a frame's caller. Nothing if the rule needs a register that is not known,
  // or gives no return address.
  std::optional<frame_registers> caller_of(const frame_registers& frame, std::uint64_t elf_address,
                                           const word_reader& read);

 private:
  // One call of caller_of(), as libdw's callbacks see it.
  struct request {
    frame_registers frame;
    const word_reader* read;
    bool has_passed_frame = false;
    std::optional<frame_registers> caller;
  };

  using frame_state = std::unique_ptr<Dwarf_Frame, decltype(&std::free)>;

  // Null if the image says nothing of the address.
  frame_state state_at(std::uint64_t elf_address);
  std::optional<frame_registers> ask_libdw(const frame_registers& frame, std::uint64_t elf_address,
                                           const word_reader& read);
  static bool give_registers(Dwfl_Thread* thread, void* self);
  static int take_frame(Dwfl_Frame* state, void* self);

  const elf_image& image_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> dwfl_;
  Dwfl_Module* module_ = nullptr;  // Null if libdw refuses the image.
  Dwarf_Addr bias_ = 0;            // From an ELF address to one of `dwfl_`.
  request* request_ = nullptr;
  // For each ELF address that libdw has stepped from: the rule that gave the same, if any.
  std::unordered_map<std::uint64_t, std::optional<offset_rule>> known_steps_;
};

}  // namespace bts
