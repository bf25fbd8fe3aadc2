// SPDX-License-Identifier: MIT
#include "session/code_events.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "support/monotonic.hpp"

namespace bts {
namespace {

constexpr std::size_t unloaded_libraries_kept = 16;

void note_unloading(address_space& space, const code_mapped& was, const code_unmapped& how) {
  const code_mapping& mapping = *was.mapping;
  if (!mapping.has_file || how.start != mapping.start || how.end != mapping.end) return;
  if (space.unloaded.size() == unloaded_libraries_kept) {
    space.unloaded.erase(space.unloaded.begin());
  }
  space.unloaded.emplace_back(was, how);
}

}  // namespace

std::shared_ptr<address_space> code_events::make_space(pid_t tid, bool runs_in_place) {
  auto space = std::make_shared<address_space>(runs_in_place);
  (void)space->memory.open(tid);
  space->code.listen(make_listener(*space));
  return space;
}

// The listener lives inside the space, so its reference to that can't dangle.
code_tracker::listener code_events::make_listener(address_space& space) {
  code_tracker::listener listener;
  listener.mapped = [this, &space](const std::shared_ptr<const code_mapping>& mapping) {
    for (traced_thread* thread : space.threads) {
      thread->add_event(code_mapped{mapping, change_began(state_of(thread))});
    }
    context_.triggers.code_mapped(space, *mapping);
    tell_change(space, {0, mapping->start, mapping->end, mapping});
  };
  listener.unmapped = [this, &space](const auto& mapping, address_range range) {
    const pid_t by = cause_ != nullptr ? cause_->tid : 0;
    for (traced_thread* thread : space.threads) {
      thread->add_event(code_unmapped{range.start, range.end, change_began(state_of(thread)), by});
    }
    space.tripwires.remove(range);
    tell_change(space, {0, range.start, range.end, nullptr});
    note_unloading(space, {mapping}, {range.start, range.end, 0, by});
  };
  listener.saved = [this, &space](const auto& copy, code_tracker::validity valid) {
    using enum code_tracker::validity;
    for (traced_thread* member : space.threads) {
      thread_state& thread = state_of(member);
      const sequence_number since =
          valid == since_rescan ? thread.position_at_rescan : change_began(thread);
      thread.add_event(code_saved{copy, since, valid == since_mapped});
    }
  };
  listener.left_unsaved = [this](address_range rest) {
    context_.tell(
        notice::level::warning,
        fmt::format("the code from {:#x} to {:#x} is too much to save: its branches will have no "
                    "kinds, and calls there will be missing from stacks",
                    rest.start, rest.end));
  };
  listener.found = [&space](address_range range, const file_identity& file) {
    if (space.extension) space.extension->code_found(range, file);
  };
  listener.changed = [&space](address_range range) {
    if (space.extension) space.extension->code_changed(range);
  };
  return listener;
}

void code_events::introduce(thread_state& thread) {
  const code_tracker& code = thread.space->code;
  const sequence_number now = thread.position();
  for (const auto& [was, how] : thread.space->unloaded) {
    thread.add_event(was);
    thread.add_event(how);
  }
  for (const auto& mapping : code.mappings()) thread.add_event(code_mapped{mapping, now});
  for (const auto& copy : code.saved_code()) thread.add_event(code_saved{copy, now});
}

void code_events::tell_all_code(const address_space& space) const {
  for (const auto& mapping : space.code.mappings()) {
    tell_change(space, {0, mapping->start, mapping->end, mapping});
  }
}

// After a vfork, several processes share a space.
void code_events::tell_change(const address_space& space, code_change change) const {
  if (!context_.options.on_code_change) return;
  std::set<pid_t> told;
  for (const traced_thread* thread : space.threads) {
    change.pid = thread->info.pid;
    if (told.insert(change.pid).second) context_.options.on_code_change(change);
  }
}

void code_events::follow_call(thread_state& caller, const system_call& call, long returned,
                              const thread_positions& positions) {
  address_space& space = *caller.space;
  const cause this_call{caller.info.tid, positions};
  cause_ = &this_call;
  const std::unique_ptr<const cause*, void (*)(const cause**)> forget_cause(
      &cause_, [](const cause** noted) { *noted = nullptr; });

  const address_range named = ranges_touched(call)[0];
  if (call.number == SYS_madvise) return space.code.rewritten(named);
  const bool succeeded = !is_failure(returned);
  if (succeeded && (call.number == SYS_mmap || call.number == SYS_munmap) && !named.empty()) {
    space.breakpoints.forget(named);
  }
  // The maps can't tell what is new: another thread may have removed code that looked the same, in
  // a call whose end we have not seen yet.
  using enum code_tracker::origin;
  const address_range made = succeeded ? range_made(call, returned) : address_range{};
  const code_tracker::origin added_from = call.number == SYS_mmap ? new_mapping : other_memory;
  if (succeeded && changes_one_range(call)) {
    space.code.refresh_only(caller.task.tid(), made.empty() ? named : made, made, added_from);
  } else {
    space.code.refresh(caller.task.tid(), made, added_from);
  }
}

thread_positions code_events::positions_in(const address_space& space) {
  thread_positions positions;
  for (traced_thread* thread : space.threads) {
    positions[thread->info.id] = state_of(thread).position();
  }
  return positions;
}

// A thread that was born during the call may have met the change from its first record on.
sequence_number code_events::change_began(const thread_state& thread) const {
  if (cause_ == nullptr) return thread.position();
  const auto noted = cause_->positions.find(thread.info.id);
  return noted == cause_->positions.end() ? 0 : noted->second;
}

// Code changes unseen only under a source that does not look at it before it runs.
void code_events::rescan(address_space& space, address_range vanishing) {
  const thread_positions before = space.runs_in_place ? positions_in(space) : thread_positions();
  space.code.rescan(space.threads.back()->task.tid(),
                    space.runs_in_place ? all_addresses : vanishing);
  if (before.empty()) return;
  for (traced_thread* thread : space.threads) {
    state_of(thread).position_at_rescan = before.at(thread->info.id);
  }
}

// What is left to find is a file that has gone, and that can as well go a moment after the exit.
void code_events::rescan_at_exit(address_space& space) {
  constexpr std::size_t crowd = 16;
  constexpr std::uint64_t least_interval_ns = 5'000'000;
  const auto can_change = [](const auto& entry) { return entry.second.can_change; };
  if (space.threads.size() >= crowd &&
      monotonic_ns() - space.rescanned_at_exit_ns < least_interval_ns &&
      !(space.runs_in_place && std::ranges::any_of(space.code.regions(), can_change))) {
    return;
  }
  rescan(space);
  space.rescanned_at_exit_ns = monotonic_ns();
}

}  // namespace bts
