// SPDX-License-Identifier: MIT
#include "sources/translate/code_cache.hpp"

#include <algorithm>

#include "sources/translate/region_emitter.hpp"

namespace bts::translate {
namespace {

// In instructions. Much of a large region never runs, so it pays only where it spares stops.
constexpr std::size_t usual_budget = 400;
constexpr std::size_t asked_budget = 150;
// Code that can change is likely to, and takes its whole region with it.
constexpr std::size_t changing_budget = 64;
constexpr std::uint32_t region_alignment = 16;

bool came_indirectly(stage came_by) {
  return came_by >= stage::returning;
}

offset entry_for(const code_cache::entry& known, way by) {
  return by == way::call ? known.call : by == way::jump ? known.jump : known.body;
}

}  // namespace

code_cache::code_cache(const arena& memory, address_space& space)
    : memory_(memory), space_(space), lookup_(memory) {
  points_.reserve(1 << 16);  // Enough for a short run, which then copies none.
  flush();
}

std::size_t code_cache::region_budget() const {
  const std::size_t fitting = (memory_.cache_end() - cache_start) / 4 / most_bytes_per_instruction;
  return std::min(usual_budget, fitting);
}

bool code_cache::is_full() const {
  // Targets that have no code take no room in the cache, but must not pile up for ever either.
  return nodes_start_ - code_end_ < (region_budget() + 2) * most_bytes_per_instruction ||
         entries_.bytes_used() > std::size_t{2} * bytes_before(memory_.cache_end());
}

void code_cache::flush() {
  const bool is_new = regions_.empty();
  entries_.clear();
  edges_.clear();
  regions_.clear();
  live_regions_.clear();
  points_.clear();
  links_.clear();
  ++version_;
  code_end_ = cache_start;
  nodes_start_ = memory_.cache_end();
  assembler out(memory_, code_end_, points_);
  mailbox_.reset(out);
  gate_.reset(out);
  lookup_.reset(out, mailbox_.ask_for_target(), is_new);
  close_region(out);
}

std::uint32_t code_cache::target_number(std::uint64_t address) {
  entry& known = entries_[address];
  if (known.target_number == 0) known.target_number = edges_.add_target(address);
  return known.target_number;
}

offset code_cache::translate(pid_t tid, std::uint64_t pc, stage came_by,
                             std::uint32_t rseq_signature) {
  if (entries_[pc].body == offset::none) {
    const code_area* mapping = space_.code.find_or_refresh(tid, pc);
    if (mapping == nullptr) return offset::none;
    add_region(*mapping, pc, came_by, rseq_signature,
               mapping->can_change ? changing_budget : usual_budget);
  }
  return add_ways_in(pc, came_by).body;
}

const code_cache::entry& code_cache::add_ways_in(std::uint64_t pc, stage came_by) {
  const entry& known = entries_[pc];
  if (came_by >= stage::calling && known.jump == offset::none) add_adapter(pc, way::jump);
  if (came_by == stage::calling && known.call == offset::none) add_adapter(pc, way::call);
  if (came_indirectly(came_by) && known.landing == offset::none) add_adapter(pc, std::nullopt);
  return known;
}

offset code_cache::answer(question asked, std::uint64_t subject, std::uint32_t rseq_signature) {
  const point searching{.state = stage::searching, .pc = subject};
  const point* found =
      asked == question::link ? locate(memory_.address(static_cast<offset>(subject))) : &searching;
  const code_area* mapping = found != nullptr ? space_.code.find(found->pc) : nullptr;
  if (mapping == nullptr || mapping->may_differ || is_full()) return mailbox_.refusal(asked);

  const point at = *found;  // Translating moves the points.
  if (entries_[at.pc].body == offset::none)
    add_region(*mapping, at.pc, at.state, rseq_signature, asked_budget);
  const entry& known = add_ways_in(at.pc, at.state);
  if (at.state == stage::searching) return lookup_.search_routine();
  if (at.state == stage::before) return known.body;
  return at.state == stage::calling ? known.call : known.jump;
}

void code_cache::add_region(const code_area& mapping, std::uint64_t root, stage came_by,
                            std::uint32_t rseq_signature, std::size_t wanted_budget) {
  const auto is_translated = [this](std::uint64_t pc) {
    const entry* known = entries_.find(pc);
    return known != nullptr && known->body != offset::none;
  };
  const auto has_breakpoint = [this](std::uint64_t pc) { return breakpoints_.contains(pc); };
  // A second landing for one return address would make the processor mispredict every return.
  const auto is_shared_call = [this](const instruction& call) {
    const entry* returned = entries_.find(call.next());
    if (returned == nullptr || returned->call_site == offset::none ||
        returned->call_length != call.zydis.length) {
      return false;
    }
    const offset site = returned->call_site;
    entries_[call.address].body = site;
    regions_[region_at(site)].entries.push_back(call.address);
    return true;
  };
  const std::size_t budget = std::min(region_budget(), wanted_budget);
  plan_.build(space_, mapping, root,
              {budget, is_translated, has_breakpoint, is_shared_call, rseq_signature});

  // Other regions may be waiting to come in.
  for (planned_instruction* planned : plan_.instructions()) {
    if (const entry* known = entries_.find(planned->decoded.address)) {
      planned->called |= known->wanted & way_bit(way::call);
      planned->jumped_to |= known->wanted & way_bit(way::jump);
      planned->continued_at |= known->wanted & way_bit(way::body);
    }
  }
  planned_instruction& first = *plan_.find(root);
  first.continued_at = true;
  first.jumped_to |= came_by >= stage::calling;
  first.called |= came_by == stage::calling || came_indirectly(came_by);

  assembler out(memory_, code_end_, points_);
  emitted_.clear();
  region_emitter(out, *this, emitted_)
      .emit(plan_, mapping.can_change, came_indirectly(came_by) ? root : 0);
  region& made = close_region(out);
  live_regions_.push_back({plan_.extent(), static_cast<std::uint32_t>(regions_.size() - 1)});

  for (const planned_instruction* planned : plan_.instructions()) {
    if (!planned->has_entry()) continue;
    entry& known = entries_[planned->decoded.address];
    known.body = planned->body;
    if (planned->jump_entry != offset::none) known.jump = planned->jump_entry;
    if (planned->call_entry != offset::none) known.call = planned->call_entry;
    made.entries.push_back(planned->decoded.address);
  }
  publish(made);
  for (const std::uint64_t address : made.entries) relink(entries_[address]);
}

// An adapter holds nothing of the program's code and reaches it by a link, so it never goes stale.
void code_cache::add_adapter(std::uint64_t target, std::optional<way> by) {
  assembler out(memory_, code_end_, points_);
  emitted_.clear();
  region_emitter(out, *this, emitted_).emit_adapter(target, by);
  region& made = close_region(out);
  publish(made);
  if (!by) return;
  entry& known = entries_[target];
  (*by == way::call ? known.call : known.jump) = made.start;
  relink(known);
}

code_cache::region& code_cache::close_region(const assembler& out) {
  regions_.push_back({code_end_, out.here(), {}});
  code_end_ = offset{(bytes_before(out.here()) + region_alignment - 1) & ~(region_alignment - 1)};
  return regions_.back();
}

// Links the newest region to the others, and lets indirect branches find it.
void code_cache::publish(region& made) {
  for (const link& outgoing : emitted_.links) {
    entry& known = entries_[outgoing.target];
    links_.push_back({outgoing.site, static_cast<std::uint32_t>(regions_.size() - 1),
                      known.first_link, outgoing.by});
    known.first_link = static_cast<std::uint32_t>(links_.size());
    known.wanted |= way_bit(outgoing.by);
    if (const offset target = entry_for(known, outgoing.by); target != offset::none)
      patch(memory_, outgoing.site, target);
  }
  for (const emitted_region::landing& landing : emitted_.landings) {
    entry& known = entries_[landing.target];
    known.landing = landing.start;
    known.call_site = landing.call_site;
    known.call_length = static_cast<std::uint8_t>(landing.target - landing.call_pc);
    if (known.body < made.start) made.entries.push_back(landing.target);
    if (known.node == offset::none) {
      known.node = nodes_start_ = nodes_start_ - target_lookup::node_bytes;
      lookup_.add_node(known.node, landing.target, landing.start);
    } else {
      lookup_.set_landing(known.node, landing.target, landing.start);
    }
  }
}

// Links into dead code are left as they are until then: they lead to traps.
void code_cache::relink(entry& known) {
  for (std::uint32_t* number = &known.first_link; *number != 0;) {
    stored_link& incoming = links_[*number - 1];
    if (regions_[incoming.region].dead) {
      *number = incoming.next;
      continue;
    }
    if (const offset target = entry_for(known, incoming.by); target != offset::none)
      patch(memory_, incoming.site, target);
    number = &incoming.next;
  }
}

void code_cache::invalidate(address_range range) {
  plan_.code_changed(range);
  std::erase_if(live_regions_, [&](const live_region& live) {
    if (!live.source.overlaps(range)) return false;
    kill(regions_[live.index]);
    return true;
  });
}

void code_cache::invalidate_around(offset at) {
  const auto index = static_cast<std::uint32_t>(region_at(at));
  const auto live =
      std::partition_point(live_regions_.begin(), live_regions_.end(),
                           [&](const live_region& other) { return other.index < index; });
  if (live == live_regions_.end() || live->index != index) return;
  live_regions_.erase(live);
  kill(regions_[index]);
}

void code_cache::set_breakpoint(std::uint64_t address, bool present) {
  const bool changed =
      present ? breakpoints_.insert(address).second : breakpoints_.erase(address) > 0;
  if (changed) invalidate({address, address + 1});
}

// A thread may be anywhere in the region, so each instruction gets a trap on its first byte. What
// hides in an operand does not, but only leads to the next instruction or out of the region.
void code_cache::kill(region& dead) {
  dead.dead = true;
  ++version_;
  const auto forget = [&](offset& at) {
    if (at >= dead.start && at < dead.end) at = offset::none;
  };
  for (const std::uint64_t address : std::exchange(dead.entries, {})) {
    entry& known = entries_[address];
    const bool had_landing = known.landing != offset::none;
    for (offset* at : {&known.call, &known.jump, &known.body, &known.landing, &known.call_site})
      forget(*at);
    if (had_landing && known.landing == offset::none) lookup_.clear_landing(known.node, address);
  }
  instruction emitted;
  for (offset at = dead.start; at < dead.end; at = at + emitted.zydis.length) {
    if (!decode({memory_.data(at), dead.end - at}, 0, false, emitted)) break;
    __atomic_store_n(memory_.data(at), trap_opcode, __ATOMIC_RELAXED);
  }
}

std::size_t code_cache::region_at(offset at) const {
  const auto after = std::partition_point(regions_.begin(), regions_.end(),
                                          [&](const region& other) { return other.start <= at; });
  return after - regions_.begin() - 1;
}

const point* code_cache::locate(std::uint64_t address) const {
  if (address < memory_.address(cache_start) || address >= memory_.address(code_end_))
    return nullptr;
  const offset at = memory_.offset_of(address);
  return &*(std::partition_point(points_.begin(), points_.end(),
                                 [&](const point& other) { return other.start <= at; }) -
            1);
}

}  // namespace bts::translate
