// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sources/translate/address_map.hpp"
#include "sources/translate/edge_table.hpp"
#include "sources/translate/mailbox.hpp"
#include "sources/translate/region_plan.hpp"
#include "sources/translate/sequence_copy.hpp"
#include "sources/translate/syscall_gate.hpp"
#include "sources/translate/target_lookup.hpp"

namespace bts::translate {

// What regions jump to. Each process has these at the start of its own cache, and all that run
// shared code have them at the same offsets.
struct fixed_routines {
  mailbox mail;
  syscall_gate gate;
  target_lookup lookup;
  bool stamps_calls = false;  // See call_stamp.hpp.
};

inline constexpr std::size_t most_region_instructions = 400;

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

// Translated code: what is where, how it is linked, and when it dies. Each address space has a
// store, and the shared cache has one. No link leads from one store to another.
//
// Threads run while it changes. Code is only ever added, linked by single stores, or killed by
// putting a trap on each instruction; its memory is reused only by reset().
class region_store {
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

  // The ways in that a thread needs, which has come to `pc` in this stage.
  struct request {
    std::uint64_t pc;
    stage came_by;
    // If it takes a new region; see region_plan::limits.
    std::size_t budget;
    std::uint64_t reach = UINT64_MAX;
  };

  // `index` is where its landing_index has its table.
  region_store(cache_view memory, offset index);

  // Starts afresh between two offsets, with what `write_first` emits. No thread may be in the
  // store, and no buffer may hold raw records.
  void reset(offset start, offset end, const std::function<void(assembler&)>& write_first);
  // Spares a run of ordinary length the copying of tables that grow. A store that few others are
  // like may take megabytes for that.
  void expect_much_code(bool is_one_of_few);
  // Whether another region might not fit.
  [[nodiscard]] bool is_full() const;

  // Null if it has no room for what is missing, or the source has failed.
  const entry* translate(code_source& code, const fixed_routines& routines, request wanted);
  // Gives a restartable sequence its region. No other may hold its store. False if it can't.
  bool add_sequence(code_source& code, const fixed_routines& routines,
                    const announced_sequence& original);
  // In the order of their offsets, dead ones included.
  [[nodiscard]] std::span<const sequence_copy> sequences() const { return sequences_; }
  // Both return whether code has died.
  bool invalidate(address_range range);
  bool invalidate_around(offset at);

  // Null if no code is there.
  [[nodiscard]] const point* locate(offset at) const;
  [[nodiscard]] bool has_trap_at(offset at) const;
  // Whether it is past what `write_first` has emitted.
  [[nodiscard]] bool is_in_region(offset at) const { return at >= regions_.front().end; }

  std::uint32_t target_number(std::uint64_t address);
  edge_table& edges() { return edges_; }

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
  bool add_region(code_source& code, const fixed_routines& routines, request wanted);
  void enlist_planned(const assembler& out);
  void add_adapter(const code_source& code, const fixed_routines& routines, std::uint64_t target,
                   std::optional<way> by);
  region& close_region(const assembler& out);
  void connect(region& made);
  void relink(entry& known);
  void kill(region& dead);
  [[nodiscard]] std::size_t region_at(offset at) const;

  cache_view memory_;
  edge_table edges_;
  landing_index index_;
  region_plan plan_;
  emitted_region emitted_;

  std::uint32_t bytes_ = 0;
  offset code_end_{};  // Code grows up, and the index's nodes down.
  offset nodes_start_{};
  address_map<entry> entries_;
  std::vector<region> regions_;
  std::vector<live_region> live_regions_;
  std::vector<point> points_;
  std::vector<stored_link> links_;
  std::vector<sequence_copy> sequences_;
};

}  // namespace bts::translate
