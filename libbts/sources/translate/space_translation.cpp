// SPDX-License-Identifier: MIT
#include "sources/translate/space_translation.hpp"

#include <sys/syscall.h>

#include "sources/translate/call_filter.hpp"

namespace bts::translate {

result<std::shared_ptr<space_translation>> space_translation::of(traced_thread& thread) {
  address_space& space = *thread.space;
  if (!space.extension) {
    auto memory = BTS_TRY(arena::create(thread, thread.options.code_cache_bytes));
    write_call_filters(*memory);
    stop_fatal_calls(*memory, thread.policy);
    space.extension = std::make_shared<space_translation>(std::move(memory), space);
  }
  return std::static_pointer_cast<space_translation>(space.extension);
}

space_translation::space_translation(std::unique_ptr<arena> memory, address_space& space)
    : memory_(std::move(memory)), cache_(*memory_, space) {
  space.code.exclude(memory_->range());
  for (const std::uint64_t address : space.breakpoints.addresses()) breakpoint_added(address);
}

result<thread_buffer*> space_translation::add_thread(traced_thread& thread, record_log& log) {
  const thread_slot slot = BTS_TRY(memory_->take_slot(thread));
  return &buffers_.try_emplace(&log, *memory_, slot, cache_.edges(), log, thread.options)
              .first->second;
}

void space_translation::make_room(traced_thread& thread) {
  if (!cache_.is_full()) return;
  thread.halt_others();
  for (auto& [log, buffer] : buffers_) buffer.drain();
  cache_.flush();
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
  const point* at = cache_.locate(address);
  if (at == nullptr) return 0;
  return at->pc + (at->state == phase::copied ? address - memory_->address(at->start) : 0);
}

void space_translation::withdraw(traced_thread& helper) {
  const auto keep_alive = std::move(helper.space->extension);
  withdrawn_ = true;
  buffers_.clear();
  memory_->unmap(helper);
  helper.space->code.exclude({});
}

}  // namespace bts::translate
