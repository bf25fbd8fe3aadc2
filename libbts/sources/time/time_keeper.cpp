// SPDX-License-Identifier: MIT
#include "sources/time/time_keeper.hpp"

#include <algorithm>
#include <utility>

namespace bts {
namespace {

// Far longer than a straight line takes, or an interrupt.
constexpr std::uint64_t least_stall_ns = 100'000;

}  // namespace

time_keeper::time_keeper(std::uint64_t ring_records, bool streams) : ring_records_(ring_records) {
  if (streams) unstreamed_.emplace();
}

template <typename... Items>
void time_keeper::store(const Items&... items) {
  if (kept_.size() >= size_to_prune_at_) prune();
  kept_.add(items...);
  if (unstreamed_) unstreamed_->add(items...);
}

void time_keeper::prune() {
  constexpr std::size_t least_growth = 256;
  std::vector<sequence_range> wanted = also_kept_;
  wanted.push_back({last_.sequence - std::min(last_.sequence, ring_records_), all_sequences.total});
  std::ranges::sort(wanted, {}, &sequence_range::oldest);
  kept_.keep_only(wanted);
  size_to_prune_at_ = 2 * kept_.size() + least_growth;
}

void time_keeper::mark(time_mark next) {
  if (const std::uint64_t until_ns = std::exchange(stalled_until_ns_, 0);
      until_ns != 0 && next.sequence > last_.sequence) {
    store(last_ = {last_.sequence, until_ns});
  }
  keep_in_order(last_, next);
  store(last_ = next);
  if (call_ && next.then == activity::system_call && !std::exchange(has_call_started_, true))
    call_->start_ns = next.time_ns;
}

void time_keeper::sample(const time_mark& seen) {
  if (seen.sequence > last_.sequence) return mark(seen);
  if (seen.time_ns < last_.time_ns + least_stall_ns) return;
  if (last_.then != activity::stalled)
    mark({last_.sequence, last_.time_ns, activity::stalled, false, last_.slack_ns});
  stalled_until_ns_ = seen.time_ns;
}

void time_keeper::add_branches(std::span<const branch_time> branches, std::uint32_t slack_ns) {
  store(branches, slack_ns);
}

void time_keeper::open(const timed_syscall& call) {
  close_if_cut_short();
  call_ = call;
  call_->sequence = std::max(call.sequence, last_.sequence);
  call_->start_ns = last_.time_ns;
  has_call_started_ = false;
}

void time_keeper::cut_short(std::int64_t result) {
  call_->result = result;
  call_->end_ns = last_.time_ns;
  has_call_started_ = is_cut_short_ = true;
}

void time_keeper::close(std::int64_t result) {
  if (!call_) return;
  cut_short(result);
  close_if_cut_short();
}

void time_keeper::close_if_cut_short() {
  if (std::exchange(is_cut_short_, false) && call_) store(*std::exchange(call_, std::nullopt));
}

void time_keeper::keep_also(std::vector<sequence_range> ranges) {
  also_kept_ = std::move(ranges);
}

void time_keeper::catch_up(std::uint64_t now_ns) {
  if (last_.then == activity::stalled) now_ns = stalled_until_ns_;
  if (last_.then == activity::running || now_ns <= last_.time_ns) return;
  mark({last_.sequence, now_ns, last_.then});
  if (last_.then == activity::stalled) stalled_until_ns_ = now_ns;
}

void time_keeper::finish() {
  is_finished_ = true;
  prune();
  kept_.shrink_to_fit();
}

std::optional<timed_syscall> time_keeper::unfinished_call(std::uint64_t now_ns) const {
  if (!call_) return std::nullopt;
  timed_syscall call = *call_;
  call.sequence = last_.sequence;
  call.end_ns = now_ns;
  call.has_returned = false;
  call.result = 0;
  return call;
}

thread_times time_keeper::times(std::uint64_t now_ns) {
  prune();
  if (last_.then == activity::stalled) now_ns = stalled_until_ns_;
  const bool has_waited =
      !is_finished_ && last_.then != activity::running && now_ns > last_.time_ns;
  const time_mark present{last_.sequence, has_waited ? now_ns : last_.time_ns, last_.then};
  const std::optional<timed_syscall> call = unfinished_call(present.time_ns);
  return times_in(kept_.blocks({&present, has_waited ? 1U : 0U}, call ? &*call : nullptr));
}

bool time_keeper::has_much_unstreamed() const {
  return unstreamed_ && unstreamed_->size() >= max_block_marks;
}

time_block_list time_keeper::take_unstreamed() {
  if (!unstreamed_) return {};
  const std::optional<timed_syscall> call = unfinished_call(last_.time_ns);
  has_call_started_ = true;  // A reader knows the call again by its start.
  time_block_list taken = unstreamed_->take_blocks(call ? &*call : nullptr);
  if (is_finished_) unstreamed_.reset();
  return taken;
}

}  // namespace bts
