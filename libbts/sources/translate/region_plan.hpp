// SPDX-License-Identifier: MIT
// Finding the instructions to translate together.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sources/translate/assembler.hpp"
#include "sources/tripwires.hpp"
#include "x86/instruction.hpp"

namespace bts::translate {

// A range of code to translate from: a code_area of one process, or a shared image.
class code_source {
 public:
  virtual ~code_source() = default;

  // Returns how much of `out` it could fill.
  virtual std::size_t read(std::uint64_t address, std::span<std::uint8_t> out) = 0;
  // Whether a read fell short for a reason of the tracer's own. No region is made then.
  [[nodiscard]] virtual bool has_failed() const { return false; }
  // Is told of each instruction that is translated.
  virtual void observe(std::uint64_t /*address*/, std::span<const std::uint8_t> /*code*/) {}
  [[nodiscard]] virtual bool has_breakpoint(std::uint64_t /*address*/) const { return false; }
  // For such an address: what the translation can do there, in place of a trap.
  [[nodiscard]] virtual std::optional<inline_tripwire> tripwire_at(
      std::uint64_t /*address*/) const {
    return std::nullopt;
  }

  address_range range;
  placement placed;
  bool can_change = false;
  std::uint32_t rseq_signature = 0;
};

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
  const window& around(std::uint64_t pc, code_source& code);
  void forget(address_range changed);

 private:
  std::array<std::unique_ptr<window>, 128> windows_;  // By the page's number.
};

struct planned_instruction {
  enum class treatment : std::uint8_t {
    translate,
    leave_native,  // `decoded` has only an address, here and for a breakpoint.
    breakpoint,
  };

  instruction decoded;
  std::array<std::uint8_t, max_instruction_length> code;
  treatment how;

  // Which ways in it needs, beside falling through.
  bool jumped_to;
  bool called;
  bool continued_at;  // With no branch to log.
  offset jump_entry;
  offset call_entry;
  offset body;

  [[nodiscard]] std::span<const std::uint8_t> bytes() const {
    return {code.data(), decoded.zydis.length};
  }
  [[nodiscard]] bool has_entry() const { return jumped_to || called || continued_at; }
  [[nodiscard]] bool is_call() const;
  // To the next instruction, at once or by a return.
  [[nodiscard]] bool goes_on() const;
};

// A region is what direct jumps and returns from calls reach from a root, within one mapping and
// a budget: about a function. Translating it at once keeps the stops few.
class region_plan {
 public:
  struct limits {
    std::size_t most_instructions;
    std::uint64_t reach;  // In bytes: where a longer jump leads is left to another region.
    std::function<bool(std::uint64_t)> is_translated;
    // For a call: whether a translation of it, with the landing of its return, can be shared.
    std::function<bool(const instruction&)> is_shared_call;
  };

  void build(code_source& code, std::uint64_t root, const limits& bounds);

  void code_changed(address_range range) { pages_.forget(range); }

  // By address. They may overlap.
  [[nodiscard]] const std::vector<planned_instruction*>& instructions() const { return sorted_; }
  [[nodiscard]] planned_instruction* find(std::uint64_t address) const;
  [[nodiscard]] address_range extent() const;
  // Whether the code lies near an abort handler, and so may hold a restartable sequence.
  [[nodiscard]] bool has_rseq_signature() const { return has_rseq_signature_; }
  // Only the root can have one.
  [[nodiscard]] const std::optional<inline_tripwire>& tripwire() const { return tripwire_; }

 private:
  void follow(std::uint64_t pc);
  planned_instruction* plan_one(std::uint64_t pc);
  std::span<const std::uint8_t> code_at(std::uint64_t pc);
  [[nodiscard]] std::size_t slot_of(std::uint64_t address) const;
  void mark_entries();

  code_source* code_ = nullptr;
  const limits* bounds_ = nullptr;

  // Kept from one region to the next, to spare the allocator.
  std::vector<planned_instruction> pool_;  // Has room for a whole budget, so that nothing moves.
  std::vector<planned_instruction*> found_;
  std::vector<planned_instruction*> sorted_;
  std::vector<std::uint64_t> pending_;
  std::vector<std::uint16_t> index_;  // Hashed by address: 1 + a place in the pool, or 0.
  code_pages pages_;
  const code_pages::window* window_ = nullptr;  // The last one that this region has used.
  std::optional<inline_tripwire> tripwire_;
  bool has_rseq_signature_ = false;
};

}  // namespace bts::translate
