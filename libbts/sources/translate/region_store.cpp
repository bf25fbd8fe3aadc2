// SPDX-License-Identifier: MIT
#include "sources/translate/region_store.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "sources/translate/sequence_emitter.hpp"
#include "sources/translate/tripwire_emitter.hpp"
#include "support/huge_pages.hpp"

namespace bts::translate {
namespace {

constexpr std::uint32_t region_alignment = 16;

bool came_indirectly(stage came_by) {
  return came_by >= stage::returning;
}

offset entry_for(const region_store::entry& known, way by) {
  return by == way::call ? known.call : by == way::jump ? known.jump : known.body;
}

}  // namespace

region_store::region_store(cache_view memory, offset index)
    : memory_(memory), edges_(is_in_shared_cache(index)), index_(memory, index) {}

void region_store::expect_much_code(bool is_one_of_few) {
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  if (is_one_of_few && address_space.rlim_cur == RLIM_INFINITY) {
    reserve_in_huge_pages(points_, 1 << 19);
    edges_.reserve_in_huge_pages(1 << 18);
  } else {
    points_.reserve(1 << 16);
    edges_.reserve(1 << 14);
  }
}

std::size_t region_store::region_budget() const {
  return std::min<std::size_t>(most_region_instructions, bytes_ / 4 / most_bytes_per_instruction);
}

bool region_store::is_full() const {
  // Targets that have no code take no room in the cache, but must not pile up for ever either.
  return nodes_start_ - code_end_ <
             (region_budget() + 2) * most_bytes_per_instruction + most_tripwire_bytes ||
         entries_.bytes_used() > std::size_t{2} * (bytes_ + bytes_before(cache_start));
}

void region_store::reset(offset start, offset end,
                         const std::function<void(assembler&)>& write_first) {
  if (!regions_.empty()) index_.clear();
  entries_.clear();
  edges_.clear();
  regions_.clear();
  live_regions_.clear();
  points_.clear();
  links_.clear();
  sequences_.clear();
  bytes_ = end - start;
  code_end_ = start;
  nodes_start_ = end;
  assembler out(memory_, code_end_, points_);
  write_first(out);
  close_region(out);
}

std::uint32_t region_store::target_number(std::uint64_t address) {
  entry& known = entries_[address];
  if (known.target_number == 0) known.target_number = edges_.add_target(address);
  return known.target_number;
}

const region_store::entry* region_store::translate(code_source& code,
                                                   const fixed_routines& routines, request wanted) {
  const entry& known = entries_[wanted.pc];
  const auto lacks_jump = [&] {
    return wanted.came_by >= stage::calling && known.jump == offset::none;
  };
  const auto lacks_call = [&] {
    return wanted.came_by == stage::calling && known.call == offset::none;
  };
  const auto lacks_landing = [&] {
    return came_indirectly(wanted.came_by) && known.landing == offset::none;
  };
  const bool lacks_body = known.body == offset::none;
  if ((lacks_body || lacks_jump() || lacks_call() || lacks_landing()) && is_full()) return nullptr;
  if (lacks_body && !add_region(code, routines, wanted)) return nullptr;
  if (lacks_jump()) add_adapter(code, routines, wanted.pc, way::jump);
  if (lacks_call()) add_adapter(code, routines, wanted.pc, way::call);
  if (lacks_landing()) add_adapter(code, routines, wanted.pc, std::nullopt);
  return &known;
}

bool region_store::add_region(code_source& code, const fixed_routines& routines, request wanted) {
  const auto [root, came_by, wanted_budget, reach] = wanted;
  const auto is_translated = [this](std::uint64_t pc) {
    const entry* known = entries_.find(pc);
    return known != nullptr && known->body != offset::none;
  };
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
  plan_.build(code, root, {budget, reach, is_translated, is_shared_call});
  if (code.has_failed()) {
    plan_.code_changed(code.range);
    return false;
  }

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

  assembler out(memory_, code_end_, points_, code.placed);
  emitted_.clear();
  region_emitter(out, routines, *this, emitted_)
      .emit(plan_, code.can_change, came_indirectly(came_by) ? root : 0);
  enlist_planned(out);
  return true;
}

// Its descriptor lies before the region, where it outlasts the region's death.
bool region_store::add_sequence(code_source& code, const fixed_routines& routines,
                                const announced_sequence& original) {
  constexpr std::uint32_t descriptor_bytes = 32;
  const auto is_outside = [&](std::uint64_t pc) {
    return pc < original.store || pc >= original.section.end;
  };
  if (is_full()) return false;
  plan_.build(code, original.store,
              {region_budget(), UINT64_MAX, is_outside, [](auto&) { return false; }});
  const offset descriptor = code_end_ + -bytes_before(code_end_) % descriptor_bytes;
  assembler out(memory_, descriptor + descriptor_bytes, points_);
  emitted_.clear();
  region_emitter general(out, routines, *this, emitted_);
  sequence_emitter emitter(general, memory_, plan_, original);
  if (!emitter.is_possible()) return false;

  code_end_ = out.here();
  plan_.find(original.store)->continued_at = true;
  sequences_.push_back(emitter.emit(descriptor));
  // Nothing may come into it but by the store.
  for (planned_instruction* planned : std::span(plan_.instructions()).subspan(1))
    planned->jumped_to = planned->continued_at = false;
  enlist_planned(out);
  return true;
}

void region_store::enlist_planned(const assembler& out) {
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
  connect(made);
  for (const std::uint64_t address : made.entries) relink(entries_[address]);
}

// An adapter holds nothing of the program's code and reaches it by a link, so it never goes stale.
void region_store::add_adapter(const code_source& code, const fixed_routines& routines,
                               std::uint64_t target, std::optional<way> by) {
  assembler out(memory_, code_end_, points_, code.placed);
  emitted_.clear();
  region_emitter(out, routines, *this, emitted_).emit_adapter(target, by);
  region& made = close_region(out);
  connect(made);
  if (!by) return;
  entry& known = entries_[target];
  (*by == way::call ? known.call : known.jump) = made.start;
  relink(known);
}

region_store::region& region_store::close_region(const assembler& out) {
  regions_.push_back({code_end_, out.here(), {}});
  code_end_ = out.here() + -bytes_before(out.here()) % region_alignment;
  return regions_.back();
}

// Links the newest region to the others, and lets indirect branches find it.
void region_store::connect(region& made) {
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
    if (known.body == offset::none || known.body < made.start)
      made.entries.push_back(landing.target);
    if (known.node == offset::none) {
      known.node = nodes_start_ = nodes_start_ - landing_index::node_bytes;
      index_.add_node(known.node, landing.target, landing.start);
    } else {
      index_.set_landing(known.node, landing.target, landing.start);
    }
  }
}

// Links into dead code are left as they are until then: they lead to traps.
void region_store::relink(entry& known) {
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

bool region_store::invalidate(address_range range) {
  plan_.code_changed(range);
  const std::size_t killed = std::erase_if(live_regions_, [&](const live_region& live) {
    if (!live.source.overlaps(range)) return false;
    kill(regions_[live.index]);
    return true;
  });
  return killed > 0;
}

bool region_store::invalidate_around(offset at) {
  const auto index = static_cast<std::uint32_t>(region_at(at));
  const auto live =
      std::partition_point(live_regions_.begin(), live_regions_.end(),
                           [&](const live_region& other) { return other.index < index; });
  if (live == live_regions_.end() || live->index != index) return false;
  live_regions_.erase(live);
  kill(regions_[index]);
  return true;
}

// A thread may be anywhere in the region, so each instruction gets a trap on its first byte. What
// hides in an operand does not, but only leads to the next instruction or out of the region.
void region_store::kill(region& dead) {
  dead.dead = true;
  const auto forget = [&](offset& at) {
    if (at >= dead.start && at < dead.end) at = offset::none;
  };
  for (const std::uint64_t address : std::exchange(dead.entries, {})) {
    entry& known = entries_[address];
    const bool had_landing = known.landing != offset::none;
    for (offset* at : {&known.call, &known.jump, &known.body, &known.landing, &known.call_site})
      forget(*at);
    if (had_landing && known.landing == offset::none) index_.clear_landing(known.node);
  }
  instruction emitted;
  const point* described = locate(dead.start);
  for (offset at = dead.start; at < dead.end; at = at + emitted.zydis.length) {
    if (!decode({memory_.data(at), dead.end - at}, 0, false, emitted)) break;
    while (described != &points_.back() && described[1].start <= at) ++described;
    if (described->state == stage::returning || described->state == stage::searching) {
      target_lookup::disarm(memory_.data(at), emitted);
    } else {
      __atomic_store_n(memory_.data(at), trap_opcode, __ATOMIC_RELAXED);
    }
  }
}

std::size_t region_store::region_at(offset at) const {
  const auto after = std::partition_point(regions_.begin(), regions_.end(),
                                          [&](const region& other) { return other.start <= at; });
  return after - regions_.begin() - 1;
}

bool region_store::has_trap_at(offset at) const {
  return locate(at) != nullptr && *memory_.data(at) == trap_opcode;
}

const point* region_store::locate(offset at) const {
  if (at < regions_.front().start || at >= code_end_) return nullptr;
  return &*(std::partition_point(points_.begin(), points_.end(),
                                 [&](const point& other) { return other.start <= at; }) -
            1);
}

}  // namespace bts::translate
