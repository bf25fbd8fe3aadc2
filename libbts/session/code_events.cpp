// SPDX-License-Identifier: MIT
#include "session/tracer.hpp"

namespace bts {

// The listener lives inside the space, so the raw pointer can't dangle.
std::shared_ptr<address_space> tracer::make_space(pid_t tid, source_kind source) {
  auto made = std::make_shared<address_space>(runs_in_place(source));
  address_space* space = made.get();
  (void)space->memory.open(tid);
  code_tracker::listener listener;
  listener.mapped = [this, space](const std::shared_ptr<const code_mapping>& mapping) {
    for (traced_thread* thread : space->threads) {
      thread->add_event(code_mapped{mapping, change_began(state_of(thread))});
    }
    tell_code_change(*space, {0, mapping->start, mapping->end, mapping});
  };
  listener.unmapped = [this, space](address_range range) {
    const pid_t by = changing_code_ != nullptr ? changing_code_->info.tid : 0;
    for (traced_thread* thread : space->threads) {
      thread->add_event(code_unmapped{range.start, range.end, change_began(state_of(thread)), by});
    }
    tell_code_change(*space, {0, range.start, range.end, nullptr});
  };
  listener.saved = [this, space](const std::shared_ptr<const code_copy>& copy, bool just_now) {
    for (traced_thread* member : space->threads) {
      thread_state& thread = state_of(member);
      thread.add_event(
          code_saved{copy, just_now ? change_began(thread) : thread.position_at_rescan});
    }
  };
  listener.changed = [space](address_range range) {
    if (space->extension) space->extension->code_changed(range);
  };
  space->code.listen(std::move(listener));
  return made;
}

void tracer::announce_code(thread_state& thread) const {
  const code_tracker& code = thread.space->code;
  const sequence_number now = thread.position();
  for (const auto& mapping : code.mappings()) thread.add_event(code_mapped{mapping, now});
  for (const auto& copy : code.saved_code()) thread.add_event(code_saved{copy, now});
}

void tracer::tell_code_change(const address_space& space, code_change change) const {
  if (!options_.on_code_change) return;
  std::set<pid_t> told;
  for (const traced_thread* thread : space.threads) {
    change.pid = thread->info.pid;
    if (told.insert(change.pid).second) options_.on_code_change(change);
  }
}

// Other threads run on while one is in the system call that changes code.
sequence_number tracer::change_began(const thread_state& thread) const {
  if (changing_code_ == nullptr) return thread.position();
  const auto noted = changing_code_->positions_at_call.find(thread.info.id);
  return noted == changing_code_->positions_at_call.end() ? 0 : noted->second;
}

void tracer::rescan_code(address_space& space) {
  std::vector<sequence_number> before;
  before.reserve(space.threads.size());
  for (traced_thread* thread : space.threads) before.push_back(state_of(thread).position());
  space.code.rescan();
  for (std::size_t i = 0; i < before.size(); ++i) {
    state_of(space.threads[i]).position_at_rescan = before[i];
  }
}

}  // namespace bts
