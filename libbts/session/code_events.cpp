// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include "session/tracer.hpp"

namespace bts {
namespace {

constexpr std::size_t unloaded_libraries_kept = 16;

void note_unloading(address_space& space, const code_mapped& was, const code_unmapped& how) {
  const code_mapping& mapping = *was.mapping;
  if (!mapping.has_file || how.start != mapping.start || how.end != mapping.end) return;
  if (space.unloaded.size() == unloaded_libraries_kept)
    space.unloaded.erase(space.unloaded.begin());
  space.unloaded.emplace_back(was, how);
}

}  // namespace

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
  listener.unmapped = [this, space](const auto& mapping, address_range range) {
    const pid_t by = changing_code_ != nullptr ? changing_code_->info.tid : 0;
    for (traced_thread* thread : space->threads) {
      thread->add_event(code_unmapped{range.start, range.end, change_began(state_of(thread)), by});
    }
    tell_code_change(*space, {0, range.start, range.end, nullptr});
    note_unloading(*space, {mapping}, {range.start, range.end, 0, by});
  };
  listener.saved = [this, space](const auto& copy, code_tracker::validity valid) {
    using enum code_tracker::validity;
    for (traced_thread* member : space->threads) {
      thread_state& thread = state_of(member);
      const sequence_number since =
          valid == since_rescan ? thread.position_at_rescan : change_began(thread);
      thread.add_event(code_saved{copy, since, valid == since_mapped});
    }
  };
  listener.left_unsaved = [this](address_range rest) {
    if (!options_.on_notice) return;
    options_.on_notice(
        {notice::level::warning,
         fmt::format("the code from {:#x} to {:#x} is too much to save: its branches will have no "
                     "kinds, and calls there will be missing from stacks",
                     rest.start, rest.end)});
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
  for (const auto& [was, how] : thread.space->unloaded) {
    thread.add_event(was);
    thread.add_event(how);
  }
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
  space.code.rescan(space.threads.back()->task.tid());
  for (std::size_t i = 0; i < before.size(); ++i) {
    state_of(space.threads[i]).position_at_rescan = before[i];
  }
}

}  // namespace bts
