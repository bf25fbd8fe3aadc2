// SPDX-License-Identifier: MIT
#include "sources/translate/space_translation.hpp"

#include <sys/syscall.h>

namespace bts::translate {

result<std::shared_ptr<space_translation>> space_translation::of(traced_thread& thread) {
  address_space& space = *thread.space;
  if (!space.extension) {
    auto made = std::make_shared<space_translation>(BTS_TRY(arena::create(thread)), space);
    made->rules_.obey(thread.policy);
    space.extension = std::move(made);
  }
  return std::static_pointer_cast<space_translation>(space.extension);
}

space_translation::space_translation(std::unique_ptr<arena> memory, address_space& space)
    : memory_(std::move(memory)), code_(space.code), rules_(*memory_), cache_(*memory_, space) {
  code_.exclude(memory_->code_range());
  for (const auto& [start, region] : code_.regions()) rules_.guard(region.range, region.file);
  for (const std::uint64_t address : space.breakpoints.addresses()) breakpoint_added(address);
}

result<thread_buffer*> space_translation::add_thread(traced_thread& thread, record_log& log) {
  // Threads that were there before us may each have filters of their own.
  if (!thread.born_traced) rules_.obey(thread.policy);
  const shared<thread_slot> slot = BTS_TRY(memory_->take_slot(thread));
  return &buffers_.try_emplace(&log, *memory_, slot, cache_.edges(), log, thread.options)
              .first->second;
}

// It takes the room of one more thread.
void space_translation::share_call_table(traced_thread& thread) {
  static_assert(sizeof(call_table) <= sizeof(thread_slot));
  tripwire_table& tripwires = thread.space->tripwires;
  if (!tripwires.wants_shared_table() || std::exchange(has_offered_call_table_, true)) return;
  if (const auto slot = memory_->take_slot(thread))
    tripwires.share_table(*reinterpret_cast<call_table*>(slot->data), slot->address);
}

void space_translation::make_room(traced_thread& thread) {
  if (!cache_.is_full()) return;
  thread.halt_others(halting::every_thread);
  for (auto& [log, buffer] : buffers_) buffer.drain();
  cache_.flush();
}

void space_translation::prepare_for(traced_thread& thread, const syscall_policy& future) {
  memory_->prepare_for(thread, future);
  rules_.obey(future);
}

void space_translation::keep_within(traced_thread& thread, std::uint64_t limit) {
  if (!memory_->exceeds_share_of(limit)) return;
  thread.halt_others(halting::every_thread);
  for (auto& [log, buffer] : buffers_) {
    buffer.leave_track();
    buffer.drain();
  }
  cache_.stop_sharing();
  memory_->shrink_to_share_of(thread, limit);
  code_.exclude(memory_->code_range());
  cache_.flush();
}

void space_translation::code_changed(address_range range) {
  cache_.invalidate(range);
  rules_.stop_guarding(range, code_);
}

bool space_translation::is_in_the_way(const system_call& call) const {
  const address_range ours = memory_->range();
  const auto touched = ranges_touched(call);
  // An address that is only a hint is honoured too, where it is free.
  const address_range named{call.arguments[0], call.arguments[0] + call.arguments[1]};
  const bool names_range =
      (call.number == SYS_mmap && named.start != 0) || call.number == SYS_madvise;
  return ours.overlaps(touched[0]) || ours.overlaps(touched[1]) ||
         (names_range && ours.overlaps(named));
}

std::uint64_t space_translation::original_address(std::uint64_t address) const {
  if (!memory_->range().contains(address)) return address;
  const std::optional<point> at = cache_.locate(address);
  if (!at) return 0;
  return at->pc + (at->state == stage::copied ? address - memory_->address(at->start) : 0);
}

void space_translation::withdraw(traced_thread& helper) {
  detour_.end(helper);
  for (auto& [log, buffer] : buffers_) buffer.drain();
  const auto keep_alive = std::move(helper.space->extension);
  helper.space->tripwires.timer.take_back();
  withdrawn_ = true;
  buffers_.clear();
  memory_->unmap(helper);
  code_.exclude({});
}

}  // namespace bts::translate
