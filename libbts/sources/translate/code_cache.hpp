// SPDX-License-Identifier: MIT
#pragma once

#include <set>

#include "sources/translate/address_map.hpp"
#include "sources/translate/mailbox.hpp"
#include "sources/translate/region_plan.hpp"
#include "sources/translate/syscall_gate.hpp"
#include "sources/translate/target_lookup.hpp"
#include "sources/translate/thread_buffer.hpp"

namespace bts::translate {

// The three ways into the translation of an address.
enum class way : std::uint8_t {
  call,  // Puts the return address on the stack, then goes on as `jump`.
  jump,  // Makes the record count, then goes on as `body`.
  body,
};

constexpr std::uint8_t way_bit(way by) {
  return 1 << static_cast<unsigned>(by);
}

struct link {
  offset site;  // Of a displacement.
  way by;
  std::uint64_t target;
};

// What emitting a region yields, beside the code.
struct emitted_region {
  struct landing {
    std::uint64_t target;
    offset start;
    offset call_site;  // Of the call that it follows, if others may share that.
    std::uint64_t call_pc;
  };
  std::vector<link> links;  // To other regions. Each points to a stub for now.
  std::vector<landing> landings;

  void clear() {
    links.clear();
    landings.clear();
  }
};

// The translated code of an address space: what is where, how it is linked, and when it dies.
//
// Threads run while it changes. Code is only ever added, linked by single stores, or killed by
// putting a trap on each instruction; its memory is reused only by flush().
class code_cache {
 public:
  struct entry {
    offset call{};
    offset jump{};
    offset body{};
    offset landing{};
    offset node{};
    std::uint32_t target_number = 0;
    std::uint32_t first_link = 0;  // 1 + an index into links_.
    offset call_site{};            // Of the call that returns here.
    std::uint8_t call_length = 0;
    std::uint8_t wanted = 0;  // The ways by which links come in.
  };

  code_cache(const arena& memory, address_space& space);

  // Whether another region might not fit.
  [[nodiscard]] bool is_full() const;
  // No thread may be in the cache, and no buffer may hold raw records.
  void flush();

  // Where to run the program from `pc`: none if no code is mapped there. `came_by` says how the
  // thread got here; that way is made quick for the next time.
  offset translate(pid_t tid, std::uint64_t pc, stage came_by, std::uint32_t rseq_signature);
  // For a thread that is running: where it is to go on. What takes more than translating from
  // code that can't change is refused, and left to the stop that follows.
  offset answer(question asked, std::uint64_t subject, std::uint32_t rseq_signature);
  void invalidate(address_range range);
  void invalidate_around(offset at);
  // Translated code traps at a breakpoint until the cache is told that it is gone.
  void set_breakpoint(std::uint64_t address, bool present);

  // Null if `address` is not in translated code.
  [[nodiscard]] const point* locate(std::uint64_t address) const;
  // Changes whenever code dies.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  std::uint32_t target_number(std::uint64_t address);
  edge_table& edges() { return edges_; }
  target_lookup& lookup() { return lookup_; }
  [[nodiscard]] const mailbox& mail() const { return mailbox_; }
  [[nodiscard]] const syscall_gate& gate() const { return gate_; }

 private:
  struct region {
    offset start{};
    offset end{};
    std::vector<std::uint64_t> entries;  // The addresses whose entries point into it.
    bool dead = false;
  };
  struct live_region {
    address_range source;
    std::uint32_t index;
  };
  struct stored_link {
    offset site;
    std::uint32_t region;
    std::uint32_t next;
    way by;
  };

  [[nodiscard]] std::size_t region_budget() const;
  void add_region(const code_area& mapping, std::uint64_t root, stage came_by,
                  std::uint32_t rseq_signature, std::size_t wanted_budget);
  const entry& add_ways_in(std::uint64_t pc, stage came_by);
  void add_adapter(std::uint64_t target, std::optional<way> by);
  region& close_region(const assembler& out);
  void publish(region& made);
  void relink(entry& known);
  void kill(region& dead);
  [[nodiscard]] std::size_t region_at(offset at) const;

  const arena& memory_;
  address_space& space_;
  edge_table edges_;
  target_lookup lookup_;
  mailbox mailbox_;
  syscall_gate gate_;
  region_plan plan_;
  emitted_region emitted_;

  offset code_end_ = cache_start;  // Code grows up, and the lookup's nodes down.
  offset nodes_start_{};
  address_map<entry> entries_;
  std::vector<region> regions_;
  std::vector<live_region> live_regions_;
  std::vector<point> points_;
  std::vector<stored_link> links_;
  std::set<std::uint64_t> breakpoints_;
  std::uint64_t version_ = 0;
};

}  // namespace bts::translate
