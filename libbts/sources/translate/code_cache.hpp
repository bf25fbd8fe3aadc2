// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <set>

#include "sources/translate/arena.hpp"
#include "sources/translate/image_bindings.hpp"
#include "sources/translate/region_store.hpp"

namespace bts::translate {

// The translated code that an address space runs: its own, and that of the shared cache. It takes
// and gives the program's addresses, whichever holds the code.
class code_cache {
 public:
  // How a thread has come to want the translation of an address.
  struct arrival {
    stage came_by = stage::before;  // That way is made quick for the next time.
    offset from{};                  // Where in the cache it was, if that is known.
  };

  code_cache(const arena& memory, address_space& space);

  // Whether another region might not fit.
  [[nodiscard]] bool is_full() const { return own_.is_full(); }
  // Forgets its own code. No thread may be in the cache, and no buffer may hold raw records.
  void flush();
  // Makes the jump and return tables forget all that they have learnt.
  void reset_tables();

  // Where to run the program from `pc`: none if no code is mapped there.
  offset translate(pid_t tid, std::uint64_t pc, arrival how, std::uint32_t rseq_signature);
  // For a thread that is running: where it is to go on. What takes more than translating from
  // code that can't change is refused, and left to the stop that follows.
  offset answer(pid_t tid, question asked, std::uint64_t subject, std::uint32_t rseq_signature);
  void invalidate(address_range range);
  void invalidate_around(offset at);
  // Translated code traps at a breakpoint until the cache is told that it is gone.
  void set_breakpoint(std::uint64_t address, bool present);
  // Has a restartable sequence run in the cache from now on. False if it can't.
  bool add_sequence(const announced_sequence& original);
  // Kills the copies of all, and refuses new ones.
  void give_up_sequences();
  [[nodiscard]] bool has_given_up_sequences() const { return has_given_up_sequences_; }
  // The copy that this address is in, from its abort trap to its commit; or null.
  [[nodiscard]] const sequence_copy* sequence_at(std::uint64_t address) const;
  // From here on it runs only its own code.
  void stop_sharing();

  // Nothing if `address` is not in translated code.
  [[nodiscard]] std::optional<point> locate(std::uint64_t address) const;
  [[nodiscard]] bool has_trap_at(std::uint64_t address) const;
  // Changes whenever code dies.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  std::uint32_t target_number(std::uint64_t address) { return own_.target_number(address); }
  edge_table& edges() { return own_.edges(); }
  [[nodiscard]] const syscall_gate& gate() const { return routines_.gate; }

 private:
  using entry = region_store::entry;

  // Null if `address` is outside both stores.
  [[nodiscard]] const region_store* store_at(std::uint64_t address) const;
  const entry* translate_in_either(pid_t tid, const code_area& area, region_store::request wanted,
                                   offset from, std::uint32_t rseq_signature);
  void write_routines();

  const arena& memory_;
  address_space& space_;
  fixed_routines routines_;
  region_store own_;
  std::optional<image_bindings> bindings_;  // If the arena has the shared cache.
  std::set<std::uint64_t> breakpoints_;
  std::uint64_t version_ = 0;
  bool has_given_up_sequences_ = false;
};

}  // namespace bts::translate
