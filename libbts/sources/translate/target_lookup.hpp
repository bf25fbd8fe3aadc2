// SPDX-License-Identifier: MIT
// How an indirect branch finds the translation of its target.
//
// The branch jumps through a table to the *landing* that last served a target with the same low
// bits. A landing checks that the target is its own. If not, a fixed routine searches a chained
// hash table, updates the first tables and tries again; failing that, it asks the tracer.
// Returns leave by `ret`, and the landing of a return address follows its translated `call`, so
// the processor predicts them as it would the program's.
#pragma once

#include "sources/translate/assembler.hpp"
#include "x86/instruction.hpp"

namespace bts::translate {

// The code that looks a target up.
class target_lookup {
 public:
  // Emits the search routine, which goes to `on_miss` if it finds nothing. `shared_index` is the
  // landing_index of the shared cache, if the process has that.
  void reset(assembler& out, offset on_miss, offset shared_index);
  [[nodiscard]] offset search_routine() const { return search_; }
  // What the return table and the jump table hold while they know of no landing.
  void fill_tables(std::span<std::uint64_t, 2 * table_slots> tables, cache_view memory) const;

  // With the site's record written and rcx spilled; the first also with the target in r10.
  void emit_jump(assembler& out) const;
  void emit_return(assembler& out, std::uint64_t pc) const;
  // Falls through, to an `advancing` point, if the target is `target`.
  void emit_landing(assembler& out, std::uint64_t target, std::uint32_t target_number) const;
  // For each instruction of a lookup in dead code. The tables may lead to a landing for ever, so it
  // gets no trap: it stops matching, and the search that follows corrects them.
  static void disarm(std::uint8_t* code, const instruction& decoded);

 private:
  offset search_{};
};

// The chained hash table that the search routine reads. A target has one node, which stays in its
// chain whether or not it has a landing.
class landing_index {
 public:
  static constexpr std::size_t node_bytes = 24;

  landing_index(cache_view memory, offset table) : memory_(memory), table_(table) {}

  void clear();
  void add_node(offset node, std::uint64_t target, offset landing);
  void set_landing(offset node, std::uint64_t target, offset landing);
  void clear_landing(offset node);

 private:
  [[nodiscard]] std::uint64_t* words(offset at) const {
    return reinterpret_cast<std::uint64_t*>(memory_.data(at));
  }

  cache_view memory_;
  offset table_;
};

}  // namespace bts::translate
