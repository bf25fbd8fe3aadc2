// SPDX-License-Identifier: MIT
#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include <bts/bystanders.hpp>

#include "analysis/machinery.hpp"
#include "analysis/wait_reading.hpp"

namespace bts {
namespace {

constexpr std::size_t most_last_called = 8;
constexpr std::uint64_t records_searched_for_callees = 1 << 16;
// With fewer than these left from before the crash, a ring's end says more than its start.
constexpr std::uint64_t fewest_records_before_crash = 64;

// When the last of its steps was taken; nothing without marks.
std::optional<moment> time_of_crash(const diagnosis& crash) {
  const thread_times times = times_of(crash.code().source(), crash.thread().id);
  const sequence_number end = crash.steps().range().total;
  if (times.empty() || end == 0) return std::nullopt;
  moment when = times.time_of(end - 1);
  when.latest_ns = std::min(when.latest_ns, times.end_ns());
  return when;
}

// False if the thread did not exist then.
bool find_moment(const thread_times& times, sequence_range held, const moment& crash,
                 bystander& found) {
  if (times.end_ns() < crash.earliest_ns ||
      (held.oldest == 0 && times.begin_ns() > crash.latest_ns))
    return false;
  const sequence_number then = std::min(times.sequence_at(crash.ns), held.total);
  for (const timed_syscall& call : times.system_calls({then, then + 1})) {
    if (call.start_ns > crash.ns || call.end_ns < crash.ns) continue;
    found.call = call;
    found.time_in_call_ns = crash.ns - call.start_ns;
  }
  if (held.oldest > 0 && then < held.oldest + std::min(fewest_records_before_crash, held.size())) {
    found.moment = bystander_moment::at_end;
    found.distance_ns = std::max(times.time_of(held.total - 1).ns, crash.ns) - crash.ns;
    return true;
  }
  found.moment = bystander_moment::at_crash;
  found.sequence = then;
  found.distance_ns = crash.latest_ns - std::min(crash.earliest_ns, crash.latest_ns);
  if (const moment own = times.time_of(then); !found.call && own.latest_ns != end_of_time)
    found.distance_ns += own.latest_ns - own.earliest_ns;
  return true;
}

std::vector<const place*> find_last_called(resolver& code, thread_id thread, sequence_number end) {
  std::vector<const place*> entries;
  std::unordered_set<const place*> seen;
  const history records =
      code.source().records(thread).slice({0, end}).last(records_searched_for_callees);
  for (auto next = records.begin(); next != records.end() && entries.size() < most_last_called;
       ++next) {
    if (!next->is_branch()) continue;
    const auto [sequence, from, to, kind] =
        code.resolve(thread, next.sequence(), *next->as_branch());
    const bool enters = to->is_function_entry() && from->function != to->function;
    if (enters && seen.insert(to).second && own_inline_depth(code, *to)) entries.push_back(to);
  }
  return entries;
}

}  // namespace

std::vector<std::shared_ptr<const bystander>> find_bystanders(resolver& code,
                                                              const diagnosis& crash,
                                                              std::size_t detailed) {
  const trace& source = code.source();
  const std::optional<moment> crashed = time_of_crash(crash);
  std::vector<std::shared_ptr<bystander>> all;
  for (const thread_info& thread : source.threads()) {
    if (thread.pid != crash.thread().pid || thread.id == crash.thread().id) continue;
    const history records = source.records(thread.id);
    bystander found{.thread = thread, .sequence = records.range().total};
    const thread_times times = times_of(source, thread.id);
    const bool was_alive = crashed && !times.empty()
                               ? find_moment(times, records.range(), *crashed, found)
                               : !has_exited_alone(source, thread.id);
    if (!was_alive) continue;
    const history later = records.slice({found.sequence, all_sequences.total});
    found.has_moved_since =
        std::any_of(later.begin(), later.end(), std::mem_fn(&record::is_branch));
    all.push_back(std::make_shared<bystander>(std::move(found)));
  }
  std::ranges::stable_sort(all, {}, [](const std::shared_ptr<bystander>& each) {
    return std::pair(each->call.has_value(), each->time_in_call_ns);
  });
  for (std::size_t index = 0; index < std::min(detailed, all.size()); ++index) {
    bystander& found = *all[index];
    found.position = diagnosis::at(code, found.thread.id, found.sequence);
    found.last_called = find_last_called(code, found.thread.id, found.sequence);
  }
  return {all.begin(), all.end()};
}

}  // namespace bts
