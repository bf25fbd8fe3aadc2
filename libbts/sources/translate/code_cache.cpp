// SPDX-License-Identifier: MIT
#include "sources/translate/code_cache.hpp"

#include <algorithm>

#include "sources/step/rseq_guard.hpp"

namespace bts::translate {
namespace {

// In instructions. Much of a large region never runs, so it pays only where it spares stops.
constexpr std::size_t usual_budget = most_region_instructions;
constexpr std::size_t asked_budget = 150;
// In bytes. Compilers put what is likely to run close by.
constexpr std::uint64_t asked_reach = 96;
// Code that can change is likely to, and takes its whole region with it.
constexpr std::size_t changing_budget = 64;

class process_code final : public code_source {
 public:
  process_code(address_space& space, const code_area& area,
               const std::set<std::uint64_t>& breakpoints, std::uint32_t signature)
      : space_(space), area_(area), breakpoints_(breakpoints) {
    range = area.range;
    can_change = area.can_change;
    rseq_signature = signature;
  }

  std::size_t read(std::uint64_t address, std::span<std::uint8_t> out) override {
    return space_.memory.read(address, out).size();
  }
  void observe(std::uint64_t address, std::span<const std::uint8_t> code) override {
    if (area_.may_differ) space_.code.observe(area_, address, code);
  }
  [[nodiscard]] bool has_breakpoint(std::uint64_t address) const override {
    return breakpoints_.contains(address);
  }
  [[nodiscard]] std::optional<inline_tripwire> tripwire_at(std::uint64_t address) const override {
    return space_.tripwires.find_inline(address);
  }

 private:
  address_space& space_;
  const code_area& area_;
  const std::set<std::uint64_t>& breakpoints_;
};

}  // namespace

code_cache::code_cache(const arena& memory, address_space& space)
    : memory_(memory), space_(space), own_(memory.view(), search_table) {
  shared_cache* shared = memory.shared_code();
  if (shared == nullptr)
    own_.expect_much_code(std::ranges::none_of(space.threads, &traced_thread::born_traced));
  write_routines();
  if (shared == nullptr) {
    reset_tables();
    return;
  }
  shared->prepare_tables(routines_.lookup);
  bindings_.emplace(*shared, memory.view(), space);
  own_.edges().answer_for(shared->regions().edges(), *bindings_);
}

void code_cache::write_routines() {
  const shared_cache* shared = memory_.shared_code();
  routines_.stamps_calls = memory_.has_stamps();
  own_.reset(cache_start, memory_.cache_end(), [&](assembler& out) {
    routines_.mail.reset(out);
    routines_.gate.reset(out);
    routines_.lookup.reset(out, routines_.mail.ask_for_target(),
                           shared != nullptr ? shared->index() : offset::none);
  });
}

void code_cache::flush() {
  ++version_;
  write_routines();
  reset_tables();
}

// The tracer has no mapping of tables that came with the shared cache.
void code_cache::reset_tables() {
  if (const shared_cache* shared = memory_.shared_code()) {
    (void)space_.memory.write(memory_.address(return_table), shared->blank_tables());
    return;
  }
  auto* tables = reinterpret_cast<std::uint64_t*>(memory_.data(return_table));
  routines_.lookup.fill_tables(std::span<std::uint64_t, 2 * table_slots>(tables, 2 * table_slots),
                               memory_.view());
}

offset code_cache::translate(pid_t tid, std::uint64_t pc, arrival how,
                             std::uint32_t rseq_signature) {
  if (rseq_signature != customary_rseq_signature) stop_sharing();
  const code_area* area = space_.code.find_or_refresh(tid, pc);
  if (area == nullptr) return offset::none;
  const std::size_t budget = area->can_change ? changing_budget : usual_budget;
  const entry* known =
      translate_in_either(tid, *area, {pc, how.came_by, budget}, how.from, rseq_signature);
  return known != nullptr ? known->body : offset::none;
}

offset code_cache::answer(pid_t tid, question asked, std::uint64_t subject,
                          std::uint32_t rseq_signature) {
  const offset refusal = routines_.mail.refusal(asked);
  const offset stub = asked == question::link ? static_cast<offset>(subject) : offset::none;
  const std::optional<point> at = asked == question::link
                                      ? locate(memory_.address(stub))
                                      : point{.state = stage::searching, .pc = subject};
  const code_area* area = at ? space_.code.find(at->pc) : nullptr;
  if (area == nullptr || area->may_differ) return refusal;

  const entry* known = translate_in_either(
      tid, *area, {at->pc, at->state, asked_budget, asked_reach}, stub, rseq_signature);
  if (known == nullptr) return refusal;
  if (at->state == stage::searching) return routines_.lookup.search_routine();
  if (at->state == stage::before) return known->body;
  return at->state == stage::calling ? known->call : known->jump;
}

// A direct branch can be linked only within its store. So where the process's own code leads into
// an image, as a JIT's may, it gets a copy of its own as far as the next indirect branch.
const code_cache::entry* code_cache::translate_in_either(pid_t tid, const code_area& area,
                                                         region_store::request wanted, offset from,
                                                         std::uint32_t rseq_signature) {
  const bool is_direct = wanted.came_by < stage::returning;
  if (bindings_ && is_direct && is_in_shared_cache(from)) bindings_->note_direct_branch(from);
  if (bindings_ && !(is_direct && own_.is_in_region(from))) {
    const auto first = breakpoints_.lower_bound(area.range.start);
    const bool has_breakpoint = first != breakpoints_.end() && area.range.contains(*first);
    if (const entry* known =
            has_breakpoint ? nullptr : bindings_->translate(tid, area, routines_, wanted)) {
      return known;
    }
  }
  process_code code(space_, area, breakpoints_, rseq_signature);
  return own_.translate(code, routines_, wanted);
}

void code_cache::invalidate(address_range range) {
  if (own_.invalidate(range)) ++version_;
  if (bindings_ && bindings_->invalidate(range)) ++version_;
}

void code_cache::invalidate_around(offset at) {
  if (!is_in_shared_cache(at) && own_.invalidate_around(at)) ++version_;
}

// The copy is the process's own, so the image that holds the sequence is no longer shared.
bool code_cache::add_sequence(const announced_sequence& original) {
  const code_area* area = space_.code.find(original.store);
  if (has_given_up_sequences_ || area == nullptr || area->can_change) return false;
  invalidate({original.store, original.store + 1});
  process_code code(space_, *area, breakpoints_, original.signature);
  return own_.add_sequence(code, routines_, original);
}

void code_cache::give_up_sequences() {
  has_given_up_sequences_ = true;
  for (const sequence_copy& copy : own_.sequences()) invalidate_around(copy.start);
}

const sequence_copy* code_cache::sequence_at(std::uint64_t address) const {
  if (!memory_.code_range().contains(address)) return nullptr;
  const offset at = memory_.offset_of(address);
  const auto copies = own_.sequences();
  const auto found = std::ranges::upper_bound(copies, at, {}, &sequence_copy::committed);
  return found != copies.end() && found->abort_trap <= at ? &*found : nullptr;
}

void code_cache::stop_sharing() {
  if (bindings_ && bindings_->close()) ++version_;
}

void code_cache::set_breakpoint(std::uint64_t address, bool present) {
  const bool changed =
      present ? breakpoints_.insert(address).second : breakpoints_.erase(address) > 0;
  if (changed) invalidate({address, address + 1});
}

const region_store* code_cache::store_at(std::uint64_t address) const {
  if (!memory_.code_range().contains(address)) return nullptr;
  return is_in_shared_cache(memory_.offset_of(address)) ? &memory_.shared_code()->regions() : &own_;
}

std::optional<point> code_cache::locate(std::uint64_t address) const {
  const region_store* store = store_at(address);
  const point* found = store != nullptr ? store->locate(memory_.offset_of(address)) : nullptr;
  if (found == nullptr) return std::nullopt;
  point at = *found;
  if (store != &own_) at.pc += bindings_->bias_of(at.pc).value_or(0);
  return at;
}

bool code_cache::has_trap_at(std::uint64_t address) const {
  const region_store* store = store_at(address);
  return store != nullptr && store->has_trap_at(memory_.offset_of(address));
}

}  // namespace bts::translate
