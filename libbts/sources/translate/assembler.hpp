// SPDX-License-Identifier: MIT
#pragma once

#include <cstring>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "sources/translate/point.hpp"

namespace bts::translate {

// By their numbers in an instruction.
enum class reg : std::uint8_t { rcx = 1, rsi = 6, rdi = 7, r10 = 10, r11 = 11 };

// `jrcxz`, the one test that leaves the flags alone and is quick on every processor. Intel's take
// several cycles for `loop`.
inline constexpr std::uint8_t if_zero = 0xe3;

// Points the displacement at `site` to `target`, in one store.
inline void patch(cache_view memory, offset site, offset target) {
  const std::uint32_t displacement = target - (site + sizeof(std::uint32_t));
  asm volatile("movl %1, (%0)" : : "r"(memory.data(site)), "r"(displacement) : "memory");
}

// How the addresses that code is translated under relate to the program's. By default they are the
// same. Those of a shared image are not: see shared_image.hpp.
struct placement {
  // What gives the program's address when added. Unknown if that differs between processes.
  std::optional<std::uint64_t> bias = 0;
  // For a shared image: its first address, and the binding_tables::slot that has the program's.
  std::uint64_t start = 0;
  offset slot{};
};

// Writes instructions into the cache, with the points that describe them. It does not check for
// room: region_store does, before each region.
class assembler {
 public:
  assembler(cache_view memory, offset start, std::vector<point>& points, placement where = {})
      : memory_(memory), cursor_(memory.data(start)), points_(points), placement_(where) {}

  [[nodiscard]] offset here() const {
    return static_cast<offset>(cursor_ - memory_.data(offset::none));
  }
  [[nodiscard]] std::uint64_t address(offset at) const { return memory_.address(at); }

  // Describes what is emitted from here on.
  void mark(stage state, std::uint64_t pc, std::uint8_t registers = 0) {
    mark_at(here(), state, pc, registers);
  }

  // For `routine`, which writes at the cursor by itself.
  [[nodiscard]] std::uint8_t* cursor() const { return cursor_; }
  void skip(std::size_t bytes) { cursor_ += bytes; }
  void mark_at(offset start, stage state, std::uint64_t pc, std::uint8_t registers) {
    if (!points_.empty() && points_.back().start == start) points_.pop_back();
    points_.push_back({start, state, registers, pc});
  }

  // For an instruction that is about to be copied as it is. One point serves a run of those.
  void mark_copied(std::uint64_t pc) {
    const point& last = points_.back();
    if (last.state != stage::copied || last.pc + (here() - last.start) != pc)
      mark(stage::copied, pc);
  }

  void copy(std::span<const std::uint8_t> code) {
    std::memcpy(cursor_, code.data(), code.size());
    cursor_ += code.size();
  }
  void emit(std::initializer_list<std::uint8_t> code) { copy({code.begin(), code.size()}); }
  template <typename Integer>
  void number(Integer value) {
    copy({reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }

  // mov reg, gs:[field]
  void load(reg to, std::size_t field) { control_move(0x8b, to, field); }
  // mov gs:[field], reg
  void store(std::size_t field, reg from) { control_move(0x89, from, field); }

  // mov reg, value
  void set(reg to, std::uint64_t value) {
    const auto code = static_cast<std::uint8_t>(to);
    const std::uint8_t high = code >> 3;
    const std::uint8_t low = code & 7;
    if (value <= UINT32_MAX) {
      if (high != 0) emit({0x41});
      number<std::uint8_t>(0xb8 | low);
      number<std::uint32_t>(value);
    } else {
      number<std::uint8_t>(0x48 | high);
      number<std::uint8_t>(0xb8 | low);
      number(value);
    }
  }

  [[nodiscard]] const placement& placed() const { return placement_; }
  // The program's address for `pc`, if it is the same wherever this code runs.
  [[nodiscard]] std::optional<std::uint64_t> fixed_address(std::uint64_t pc) const {
    return placement_.bias ? std::optional(pc + *placement_.bias) : std::nullopt;
  }

  // Sets `base` so that adding the result gives the program's address for `pc`.
  //     mov base, address       or      mov base, [rip + slot]
  std::int32_t set_base(reg base, std::uint64_t pc) {
    if (const auto known = fixed_address(pc)) {
      set(base, *known);
      return 0;
    }
    load_from(base, placement_.slot + offsetof(binding_tables::slot, start));
    auto rest = static_cast<std::int64_t>(pc - placement_.start);
    for (; rest > INT32_MAX; rest -= INT32_MAX) add(base, base, INT32_MAX);
    return static_cast<std::int32_t>(rest);
  }

  // Gives `to` the program's address for `pc`. Only the last instruction writes `to`, unless that
  // is also `scratch`.
  void set_address(reg to, std::uint64_t pc, reg scratch) {
    if (const auto known = fixed_address(pc)) return set(to, *known);
    const std::int32_t rest = set_base(scratch, pc);
    add(to, scratch, rest);
  }
  void set_address(reg to, std::uint64_t pc) { set_address(to, pc, to); }

  // mov reg, [rip + from]
  void load_from(reg to, offset from) {
    const auto code = static_cast<std::uint8_t>(to);
    branch({static_cast<std::uint8_t>(0x48 | code >> 3 << 2), 0x8b,
            static_cast<std::uint8_t>((code & 7) << 3 | 5)},
           from);
  }

  // An instruction that ends in a 32-bit displacement. Returns where that is.
  offset branch(std::initializer_list<std::uint8_t> opcode, offset target = offset::none) {
    copy({opcode.begin(), opcode.size()});
    number<std::uint32_t>(target - (here() + 4));
    return here() - 4;
  }

  void point_to(offset site, offset target) const { patch(memory_, site, target); }
  void point_here(offset site) const { point_to(site, here()); }
  void rewrite_byte(offset at, std::uint8_t value) const { *memory_.data(at) = value; }

  // A short branch to a trap that hides in the operand of a no-op, so that the usual path runs
  // straight on. The caller marks what follows.
  //     jrcxz 1f
  //     nop [rax + (1: hlt)]
  void trap_if_zero(stage state, std::uint64_t pc) {
    emit({if_zero, 3, 0x0f, 0x1f, 0x40});
    mark(state, pc, rcx_spilled);
    emit({trap_opcode});
  }

  void trap(stage state, std::uint64_t pc) {
    mark(state, pc);
    emit({trap_opcode});
  }

 private:
  // lea to, [base + amount]
  void add(reg to, reg base, std::int32_t amount) {
    const auto target = static_cast<std::uint8_t>(to);
    const auto source = static_cast<std::uint8_t>(base);
    emit({static_cast<std::uint8_t>(0x48 | target >> 3 << 2 | source >> 3), 0x8d,
          static_cast<std::uint8_t>(0x80 | (target & 7) << 3 | (source & 7))});
    number(amount);
  }

  void control_move(std::uint8_t opcode, reg operand, std::size_t field) {
    const auto code = static_cast<std::uint8_t>(operand);
    emit({0x65, static_cast<std::uint8_t>(code < 8 ? 0x48 : 0x4c), opcode,
          static_cast<std::uint8_t>((code & 7) << 3 | 4), 0x25});
    number<std::uint32_t>(field);
  }

  cache_view memory_;
  std::uint8_t* cursor_;
  std::vector<point>& points_;
  placement placement_;
};

}  // namespace bts::translate
