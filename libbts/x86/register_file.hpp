// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <bts/error.hpp>
#include <bts/event.hpp>

#include "x86/register_layout.hpp"

namespace bts {

// A copy of one thread's registers, by the numbers of a register_layout. Values are little-endian
// bytes.
class register_file {
 public:
  // Gives the XSAVE or FXSAVE area. It is called when a register in there is first needed.
  using vector_source = std::function<result<bytes>()>;

  // Without `vectors`, only the general registers are known.
  register_file(const registers& general, register_set set, vector_source vectors = {});
  // Of a thread whose other registers are not known.
  static register_file of_position(const register_layout& layout, std::uint64_t pc,
                                   std::optional<std::uint64_t> sp = {});

  [[nodiscard]] const register_layout& layout() const { return *layout_; }
  [[nodiscard]] std::uint64_t pc() const { return general_.rip; }
  // The address of the thread's control block. Only a 64-bit program has it in a register.
  [[nodiscard]] std::optional<std::uint64_t> thread_pointer() const;

  // Nothing if the value is not known. Both fail with not_found if the layout has no such register.
  result<std::optional<std::string>> read(std::uint64_t number);
  result<void> write(std::uint64_t number, std::string_view value);

  // What has to be given back to the thread. Null if write() has not changed it.
  [[nodiscard]] const registers* changed_general() const {
    return general_changed_ ? &general_ : nullptr;
  }
  [[nodiscard]] const bytes* changed_vector_state() const {
    return vector_state_changed_ ? &vector_state_ : nullptr;
  }

 private:
  [[nodiscard]] bool is_known(const register_slot& slot) const;
  // Null if the value is not known. Also fetches the vector state, if that is where it is.
  result<const register_slot*> find(std::uint64_t number);
  std::uint8_t* storage_of(const register_slot& slot);

  const register_layout* layout_;
  registers general_;
  vector_source vector_source_;
  bytes vector_state_;
  enum class extent { pc, pc_and_stack_pointer, general } known_ = extent::general;
  bool general_changed_ = false;
  bool vector_state_changed_ = false;
};

}  // namespace bts
