// SPDX-License-Identifier: MIT
// The processor's registers as debuggers number and name them, and where Linux keeps each.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace bts {

struct register_slot {
  enum class area {
    general,   // user_regs_struct.
    xsave,     // The XSAVE area, in its standard form.
    x87_tags,  // The same, but it keeps one bit for each register where GDB wants two.
  };

  std::string name;
  std::string_view feature;  // Ends the name of GDB's feature, "org.gnu.gdb.i386.".
  std::string_view type;
  std::size_t size = 0;  // As GDB sees it.
  area home = area::general;
  std::size_t offset = 0;
  std::size_t stored_size = 0;  // At most `size`.
  int component = 0;            // Of the XSAVE area.
};

// A register's number is its index.
struct register_layout {
  std::vector<register_slot> slots;
  std::vector<std::size_t> frame_registers;  // Those that GDB needs at every stop.
  std::size_t pc_number = 0;                 // The general registers come before it.
  std::string description;                   // GDB's target.xml.
  std::string_view triple;                   // The target as LLVM names it.
  bool is_32_bit = false;
};

enum class register_set {
  baseline,        // Up to SSE: what every processor has, and keeps in the same place.
  this_processor,  // Also AVX, AVX-512 and the protection keys, as far as they are enabled here.
};

const register_layout& layout_of_registers(bool is_32_bit, register_set set);

}  // namespace bts
