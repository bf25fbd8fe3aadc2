// SPDX-License-Identifier: MIT
// libdw expects a process with modules and threads. It is shown one that has only this image, and
// a thread whose innermost frame is the one asked about. So which code an address held stays the
// resolver's decision, and the unwinder can take other steps between those of libdw.
#include "analysis/frame_rules.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace bts {
namespace {

constexpr pid_t only_thread = 1;
constexpr Dwarf_Addr module_start = 0x10000;

// libdw will close the handle, so it gets a reference of its own.
int lend_image(Dwfl_Module* /*module*/, void** image, const char* /*name*/, Dwarf_Addr /*start*/,
               char** /*path*/, Elf** out) {
  *out = elf_begin(-1, ELF_C_READ_MMAP, static_cast<Elf*>(*image));
  return -1;
}

// No file is looked for: the resolver has found all that may be trusted.
constexpr Dwfl_Callbacks module_callbacks = {.find_elf = lend_image,
                                             .find_debuginfo = [](auto...) { return -1; }};

bool are_alike(frame_registers one, frame_registers other) {
  return one.pc == other.pc && std::ranges::equal(one.general(), other.general());
}

}  // namespace

frame_rules::frame_rules(const elf_image& image)
    : image_(image), dwfl_(dwfl_begin(&module_callbacks), dwfl_end) {
  static constexpr Dwfl_Thread_Callbacks thread_callbacks = {
      .next_thread = [](Dwfl*, void*, void**) -> pid_t { return 0; },
      .get_thread =
          [](Dwfl*, pid_t, void* self, void** for_thread) {
            *for_thread = self;
            return true;
          },
      .memory_read =
          [](Dwfl*, Dwarf_Addr address, Dwarf_Word* value, void* self) {
            *value = (*static_cast<frame_rules*>(self)->request_->read)(address);
            return true;
          },
      .set_initial_registers = give_registers};

  if (!dwfl_ || elf_kind(image.handle()) != ELF_K_ELF) return;
  std::uint64_t size = 0;
  for (const elf_segment& segment : image.segments())
    size = std::max(size, segment.address + segment.memory_size);
  Dwfl_Module* module = dwfl_report_module(dwfl_.get(), "image", module_start, module_start + size);
  if (dwfl_report_end(dwfl_.get(), nullptr, nullptr) != 0 || !module) return;
  void** user_data = nullptr;
  dwfl_module_info(module, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *user_data = image.handle();
  if (dwfl_module_getelf(module, &bias_) &&
      dwfl_attach_state(dwfl_.get(), image.handle(), only_thread, &thread_callbacks, this))
    module_ = module;
}

frame_rules::frame_state frame_rules::state_at(std::uint64_t elf_address) {
  Dwarf_Frame* found = nullptr;
  const auto is_in = [&](Dwarf_CFI* table) {
    return table && dwarf_cfi_addrframe(table, elf_address, &found) == 0;
  };
  Dwarf_Addr bias = 0;
  // Asking for .debug_frame makes libdw decompress all the debug information.
  const bool is_described =
      module_ && (is_in(dwfl_module_eh_cfi(module_, &bias)) ||
                  ((image_.section(".debug_frame") || image_.section(".zdebug_frame")) &&
                   is_in(dwfl_module_dwarf_cfi(module_, &bias))));
  return {is_described ? found : nullptr, std::free};
}

frame_rules::rule frame_rules::rule_at(std::uint64_t elf_address) {
  const frame_state state = state_at(elf_address);
  if (!state) return rule::none;
  const int return_address = dwarf_frame_info(state.get(), nullptr, nullptr, nullptr);
  Dwarf_Op room[3];
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  const bool is_undefined =
      dwarf_frame_register(state.get(), return_address, room, &operations, &count) == 0 &&
      count == 0 && operations == room;
  return is_undefined ? rule::outermost : rule::has_caller;
}

std::optional<frame_registers> frame_rules::caller_of(const frame_registers& frame,
                                                      std::uint64_t elf_address,
                                                      const word_reader& read) {
  if (const auto known = known_steps_.find(elf_address); known != known_steps_.end()) {
    const std::optional<offset_rule>& step = known->second;
    return step ? step->caller_of(frame, read) : ask_libdw(frame, elf_address, read);
  }
  std::optional<frame_registers> caller = ask_libdw(frame, elf_address, read);
  if (const frame_state state = state_at(elf_address); state && caller) {
    std::optional<offset_rule> step = offset_rule::of(state.get(), caller->general().size());
    const std::optional<frame_registers> ours = step ? step->caller_of(frame, read) : std::nullopt;
    known_steps_[elf_address] = ours && are_alike(*ours, *caller) ? std::move(step) : std::nullopt;
  }
  return caller;
}

std::optional<frame_registers> frame_rules::ask_libdw(const frame_registers& frame,
                                                      std::uint64_t elf_address,
                                                      const word_reader& read) {
  request asked{frame, &read};
  asked.frame.pc = elf_address + bias_;
  request_ = &asked;
  // This is dwfl_thread_getframes() for the thread with that id.
  dwfl_getthread_frames(dwfl_.get(), only_thread, take_frame, this);
  request_ = nullptr;
  return asked.caller;
}

bool frame_rules::give_registers(Dwfl_Thread* thread, void* self) {
  frame_registers& frame = static_cast<frame_rules*>(self)->request_->frame;
  int number = 0;
  for (const std::optional<Dwarf_Word>& value : frame.general()) {
    if (value && !dwfl_thread_state_registers(thread, number, 1, &*value)) return false;
    ++number;
  }
  // The program counter's DWARF number follows those of the general registers.
  dwfl_thread_state_register_pc(thread, frame.pc);
  return dwfl_thread_state_registers(thread, number, 1, &frame.pc);
}

int frame_rules::take_frame(Dwfl_Frame* state, void* self) {
  request& asked = *static_cast<frame_rules*>(self)->request_;
  if (!std::exchange(asked.has_passed_frame, true)) return DWARF_CB_OK;
  frame_registers caller(0, asked.frame.is_32_bit());
  unsigned number = 0;
  for (std::optional<std::uint64_t>& value : caller.general())
    if (Dwarf_Word known = 0; dwfl_frame_reg(state, number++, &known) == 0) value = known;
  if (dwfl_frame_pc(state, &caller.pc, nullptr)) asked.caller = caller;
  return DWARF_CB_ABORT;
}

}  // namespace bts
