// SPDX-License-Identifier: MIT
// How an indirect branch finds the translation of its target.
//
// The branch jumps through a table to the *landing* that last served a target with the same low
// bits. A landing checks that the target is its own. If not, a shared routine searches a chained
// hash table, updates the first tables and tries again; failing that, it asks the tracer.
// Returns leave by `ret`, and the landing of a return address follows its translated `call`, so
// the processor predicts them as it would the program's.
#pragma once

#include "sources/translate/assembler.hpp"

namespace bts::translate {

class target_lookup {
 public:
  static constexpr std::size_t node_bytes = 24;

  explicit target_lookup(const arena& memory) : memory_(memory) {}

  // Emits the search routine, which goes to `on_miss` if it finds nothing, and empties the tables.
  void reset(assembler& out, offset on_miss, bool tables_are_blank);
  [[nodiscard]] offset search_routine() const { return search_; }
  void reset_recent();
  void reset_recent(std::uint64_t target);

  // With the site's record written and rcx spilled; the first also with the target in r10.
  void emit_jump(assembler& out) const;
  void emit_return(assembler& out, std::uint64_t pc) const;
  // Falls through, to an `advancing` point, if the target is `target`.
  void emit_landing(assembler& out, std::uint64_t target, std::uint32_t target_number) const;

  // A target has one node, which stays in its chain whether or not it has a landing.
  void add_node(offset node, std::uint64_t target, offset landing);
  void set_landing(offset node, std::uint64_t target, offset landing);
  void clear_landing(offset node, std::uint64_t target);

 private:
  [[nodiscard]] std::uint64_t* words(offset at) const {
    return reinterpret_cast<std::uint64_t*>(memory_.data(at));
  }
  void emit_search(assembler& out, offset on_miss);

  const arena& memory_;
  offset search_{};
};

}  // namespace bts::translate
