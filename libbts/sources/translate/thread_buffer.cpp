// SPDX-License-Identifier: MIT
#include "sources/translate/thread_buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "sources/translate/switch_placer.hpp"

namespace bts::translate {
namespace {

constexpr std::int64_t slot_capacity = sizeof(thread_slot::records) / sizeof(raw_record);
// A few milliseconds of work, against which a stop is cheap.
constexpr std::int64_t longest_lap = 1 << 21;
// When the records are copied at each lap, the tracer works best from its cache.
constexpr std::int64_t copied_lap = 1 << 16;
static_assert(copied_lap == call_stamps::size &&
              longest_lap * sizeof(raw_record) <= 1U << call_stamps::position_bits);
// The first few threads of a process get longer ones, since each lap ends in a stop.
constexpr std::int64_t long_copied_lap = 1 << 19;
constexpr std::size_t most_long_copied_laps = 4;
constexpr std::uint64_t laps_before_track = 3;

// A reader needs some time to copy the ring before the running thread overwrites what it wants.
std::uint64_t ring_capacity(std::int64_t kept) {
  const std::uint64_t records = std::max(kept + kept / 4, copied_lap);
  return page_ceiling(records * sizeof(raw_record)) / sizeof(raw_record);
}

}  // namespace

thread_buffer::thread_buffer(arena& memory, shared<thread_slot> slot, const edge_table& edges,
                             record_log& log, const session_options& options)
    : memory_(memory),
      slot_(slot),
      edges_(edges),
      log_(log),
      kept_(options.sink != nullptr ? INT64_MAX / 2 : static_cast<index>(options.ring_records)),
      longest_lap_(options.watermark != 0
                       ? static_cast<index>(std::min<std::uint64_t>(options.watermark, longest_lap))
                       : longest_lap),
      wants_ring_(kept_ <= (memory.has_stamps() ? copied_lap : longest_lap) &&
                  longest_lap_ == longest_lap) {
  run_in_slot();
  log_.set_backlog(this);
}

thread_buffer::~thread_buffer() {
  log_.set_backlog(nullptr);
  if (track_ != nullptr) memory_.return_track(*track_);
  memory_.return_slot(slot_);
}

std::uint64_t thread_buffer::address_of(index at) const {
  return records_.address + (std::max<index>(capacity_ - lap_, 0) + at) * sizeof(raw_record);
}

raw_record* thread_buffer::record_at(index at) const {
  const index before_end = (lap_ - at) % capacity_;
  return &records_.data[before_end == 0 ? 0 : capacity_ - before_end];
}

bool thread_buffer::advance_to(std::uint64_t position) {
  if (position < address_of(written_) || position > address_of(lap_) ||
      position % sizeof(raw_record) != 0) {
    return false;
  }
  written_ = static_cast<index>((position - address_of(0)) / sizeof(raw_record));
  return true;
}

sequence_number thread_buffer::sequence_at(std::uint64_t position) {
  const sequence_number total = log_.held().total;
  position = std::clamp(position, address_of(0), address_of(written_));
  return total - (address_of(written_) - position) / sizeof(raw_record);
}

void thread_buffer::settle(std::uint64_t position) {
  const bool plausible = advance_to(position);
  control().position = address_of(written_);
  if (!plausible) log_.append(gap{gap_reason::corrupted});
}

raw_record* thread_buffer::pending() const {
  return written_ < lap_ ? record_at(written_) : nullptr;
}

bool thread_buffer::has_spent_half_a_lap_in(address_range code) const {
  for (index at = written_ - std::min(lap_ / 2, capacity_); at < written_; ++at) {
    const auto taken = edges_.find(record_at(at)->edge);
    if (!taken || !code.contains(taken->from)) return false;
  }
  return true;
}

std::uint64_t thread_buffer::prepare(traced_thread& thread) {
  if (written_ == lap_) start_lap(thread);
  return control().position = address_of(written_);
}

void thread_buffer::run_on(shared<raw_record> records, index capacity) {
  records_ = records;
  capacity_ = capacity;
  lap_ = std::min(capacity * (is_ring() ? track_->mappings : 1),
                  longest_lap_ < longest_lap ? longest_lap_ : INT64_MAX);
  taken_ = written_ = 0;
  control().position = address_of(0);
}

void thread_buffer::take_track(traced_thread& thread) {
  if (track_ != nullptr || longest_lap_ <= slot_capacity) return;
  copy_out();
  const bool may_be_long = !memory_.has_stamps() && longest_lap_ == longest_lap &&
                           memory_.tracks_in_use() < most_long_copied_laps;
  const std::uint64_t capacity = wants_ring_   ? ring_capacity(kept_)
                                 : may_be_long ? long_copied_lap
                                               : copied_lap;
  track_ = memory_.take_track(thread, capacity,
                              wants_ring_ ? std::max<std::uint64_t>(longest_lap / capacity, 1) : 1);
  if (track_ == nullptr) return;
  run_on(track_->records, static_cast<index>(capacity));
  madvise(slot_.data->records, sizeof slot_.data->records, MADV_REMOVE);
}

void thread_buffer::leave_track() {
  if (track_ == nullptr) return;
  copy_out();
  memory_.return_track(*std::exchange(track_, nullptr));
  run_in_slot();
}

void thread_buffer::run_in_slot() {
  run_on({slot_.address + offsetof(thread_slot, records), slot_.data->records}, slot_capacity);
}

void thread_buffer::start_lap(traced_thread& thread) {
  ++laps_;
  if (is_ring()) {
    if (written_ - taken_ >= kept_) {
      drop_copied(copied_.size());
      copied_.shrink_to_fit();
    }
    // A mapping costs about as much as it saves in two laps.
    if (laps_ % 2 == 0) arena::lengthen(thread, *track_);
    const index taken = taken_ - lap_;
    run_on(records_, capacity_);
    taken_ = taken;
    return;
  }
  // A long ring, or a sink, would otherwise have its records twice.
  if (std::ssize(copied_) >= longest_lap) drain_copied();
  copy_out();
  run_on(records_, capacity_);
  if (laps_ % laps_before_track == 0) take_track(thread);
}

std::uint64_t thread_buffer::size() {
  advance_to(__atomic_load_n(&control().position, __ATOMIC_ACQUIRE));
  return dropped_ + copied_.size() + (written_ - taken_);
}

void thread_buffer::drop_copied(std::size_t count) {
  dropped_ += count;
  copied_.erase(copied_.begin(), copied_.begin() + static_cast<index>(count));
}

void thread_buffer::copy_out() {
  size();
  const index end = written_;
  if (end - taken_ >= kept_) {
    drop_copied(copied_.size());
    dropped_ += end - kept_ - taken_;
    taken_ = end - kept_;
  }
  const index first = taken_;
  while (taken_ < end) {
    const raw_record* start = record_at(taken_);
    const index count = std::min(end - taken_, records_.data + capacity_ - start);
    copied_.insert(copied_.end(), start, start + count);
    taken_ += count;
  }
  if (is_ring()) {
    // A running thread may have come round meanwhile. It writes one record ahead of its position.
    std::atomic_thread_fence(std::memory_order_acquire);
    size();
    const index first_intact = std::min(written_ + 1 - capacity_, end);
    if (first_intact > first) drop_copied(copied_.size() - (end - first_intact));
  }
  if (std::ssize(copied_) / 2 > kept_) drop_copied(copied_.size() - kept_);
}

std::size_t thread_buffer::expand(std::span<const raw_record> raw, record* out) const {
  const std::size_t gaps = edges_.expand(raw, out);
  return gaps > 0 && switches_ != nullptr ? gaps - switches_->fill_in(raw, out) : gaps;
}

void thread_buffer::drain_copied() {
  log_.skip(std::exchange(dropped_, 0));
  if (copied_.empty()) return;
  constexpr std::size_t batch_size = 512;
  std::array<record, batch_size> batch;
  for (std::span<const raw_record> raw = copied_; !raw.empty();) {
    const std::size_t count = std::min(raw.size(), batch_size);
    const std::size_t gaps = expand(raw.first(count), batch.data());
    log_.store(std::span(batch).first(count), gaps);
    raw = raw.subspan(count);
  }
  copied_.clear();
}

// What the ring is to hold stays in the backlog, and the rest is never expanded.
void thread_buffer::feed_sink() {
  const std::uint64_t ring_records = log_.ring_capacity();
  if (!log_.takes_keys() || switches_ != nullptr || dropped_ != 0 || ring_records > longest_lap / 4)
    return drain_copied();
  // With the usual ring this holds after each lap, so that the thread and the sink work side by
  // side.
  if (copied_.size() < ring_records + std::max<std::uint64_t>(ring_records, copied_lap) / 2) return;
  const std::size_t count = copied_.size() - ring_records;
  const auto meaning = [this](std::uint64_t key) {
    const auto raw = std::bit_cast<raw_record>(key);
    record made;
    log_.count_as_others(edges_.expand({&raw, 1}, &made));
    return made;
  };
  log_.pass_on({{reinterpret_cast<const std::uint64_t*>(copied_.data()), count},
                edges_.generation(),
                meaning});
  copied_.erase(copied_.begin(), copied_.begin() + static_cast<index>(count));
}

void thread_buffer::drain() {
  copy_out();
  drain_copied();
}

void thread_buffer::read(std::uint64_t first, std::span<record> out) {
  if (first + out.size() > dropped_ + copied_.size()) copy_out();
  const std::uint64_t lost =
      std::min<std::uint64_t>(out.size(), dropped_ - std::min(dropped_, first));
  std::ranges::fill(out.first(lost), gap{gap_reason::overwritten});
  if (lost == out.size()) return;
  expand(std::span(copied_).subspan(first + lost - dropped_, out.size() - lost), &out[lost]);
}

}  // namespace bts::translate
