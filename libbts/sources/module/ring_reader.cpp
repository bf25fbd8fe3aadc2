// SPDX-License-Identifier: MIT
#include "sources/module/ring_reader.hpp"

#include <ptrace_bts.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "process/permission.hpp"

namespace bts {
namespace {

// It never reaches the program, and would be ignored if it did.
constexpr int ring_full_signal = SIGURG;

// Enough to make the stops cheap; and the least that will do, with room for the processor's buffer.
constexpr std::uint64_t roomy_stream_records = 32768;
constexpr std::uint64_t least_stream_records(source_kind source) {
  return source == source_kind::hardware ? 8192 : 1024;
}

std::atomic<std::uint64_t> bytes_locked_by_rings{0};

// Large rings may take half of what the user may lock. The rest is for the threads still to come.
bool can_afford(std::uint64_t records) {
  rlimit limit{};
  if (may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return true;
  return bytes_locked_by_rings + records * sizeof(ptrace_bts_record) <= limit.rlim_cur / 2;
}

bool is_too_large(const result<void>& outcome) {
  return !outcome && outcome.error().code == error_code::limit_exceeded;
}

}  // namespace

ring_reader::ring_reader(thread_id thread, const session_options& options)
    : thread_(thread),
      sink_(options.sink),
      watermark_(options.watermark),
      schedule_(options.schedule_records),
      kept_(options.ring_records) {}

ring_reader::~ring_reader() {
  bytes_locked_by_rings -= locked_bytes_;
}

result<void> ring_reader::start(kernel_ring ring, source_kind source) {
  ring_config config{.records = kept_.capacity(), .schedule = schedule_, .source = source};
  const std::uint64_t least = least_stream_records(source);
  if (sink_ == nullptr && (config.records <= least || can_afford(config.records))) {
    if (auto in_place = try_ring(ring, config); !is_too_large(in_place)) return in_place;
  }
  config.stop_signal = ring_full_signal;
  config.records = roomy_stream_records;
  if (can_afford(config.records)) {
    if (auto roomy = try_ring(ring, config); !is_too_large(roomy)) return roomy;
  }
  config.records = least;
  return try_ring(ring, config);
}

result<void> ring_reader::try_ring(kernel_ring ring, const ring_config& config) {
  BTS_TRY(ring.configure(config));
  streams_ = config.stop_signal != 0;
  locked_bytes_ = config.records * sizeof(ptrace_bts_record);
  bytes_locked_by_rings += locked_bytes_;
  map(ring, config.records);
  return {};
}

bool ring_reader::is_stop_for_room(const siginfo_t& signal) const {
  return streams_ && signal.si_signo == ring_full_signal && signal.si_code == PTRACE_BTS_SI_CODE;
}

// Without a mapping, stopped() fetches the records by READ.
void ring_reader::map(kernel_ring ring, std::uint64_t capacity) {
  auto opened = ring.open(std::min(watermark_, capacity));
  if (!opened) return;
  mapped_ = *std::move(opened);
  module_keeps_watermark_ = watermark_ <= capacity;
  if (watermark_ == 0) mapped_->close_descriptor();
}

result<void> ring_reader::stopped(kernel_ring ring) {
  if (!mapped_) take_over(BTS_TRY(ring.records()));
  flush();
  return {};
}

void ring_reader::flush() {
  if (mapped_ && streams_) take_over(mapped_->records());
}

void ring_reader::finish(bool lost) {
  if (mapped_) take_over(mapped_->records());
  counted_ = counters();
  mapped_.reset();
  bytes_locked_by_rings -= std::exchange(locked_bytes_, 0);
  if (!lost) return;
  const record end = gap{gap_reason::source_lost};
  keep({&end, 1});
}

void ring_reader::take_over(const history& records) {
  const sequence_range range = records.range();
  if (range.total <= kept_.held().total) return;
  if (!streams_) {
    const std::uint64_t unseen = range.oldest - std::min(range.oldest, kept_.held().total);
    kept_.skip(unseen);
    counted_.branches += unseen;  // Nearly all were; only a state page would know exactly.
  }

  std::array<record, 1024> batch;
  for (sequence_number next = kept_.held().total; next < range.total; next = kept_.held().total) {
    // Schedule records can overrun a streaming ring, during one long system call.
    const record overrun = gap{gap_reason::overwritten};
    keep(next < range.oldest ? std::span(&overrun, 1) : records.read(next, batch));
  }
}

void ring_reader::keep(std::span<const record> oldest_first) {
  if (sink_ != nullptr) sink_->on_records(thread_, kept_.held().total, oldest_first);
  kept_.append(oldest_first);
  if (!mapped_) counted_.branches += std::ranges::count_if(oldest_first, &record::is_branch);
}

bool ring_reader::is_live() const {
  return mapped_ && mapped_->state().status == ring_status::live;
}

sequence_range ring_reader::held() {
  if (!mapped_) return kept_.held();
  const sequence_number total = mapped_->state().held.total;
  return {total - std::min(total, kept_.capacity()), total};
}

void ring_reader::read(sequence_number first, std::span<record> out) {
  const sequence_number boundary =
      mapped_ ? std::clamp(kept_.held().total, first, first + out.size()) : first + out.size();
  kept_.read(first, out.first(boundary - first));
  if (mapped_) mapped_->read(boundary, out.subspan(boundary - first));
}

thread_counters ring_reader::counters() {
  thread_counters now = counted_;
  if (mapped_) {
    const ring_state state = mapped_->state();
    now.written = state.held.total;
    now.branches = state.branches;
    now.cpu_time_ns = state.cpu_time_ns;
    now.context_switches = state.context_switches;
  } else {
    now.written = kept_.held().total;
  }
  now.lost = now.written - std::min(now.written, kept_.capacity());
  return now;
}

bool ring_reader::take_watermark() {
  if (watermark_ == 0) return false;
  if (mapped_) {
    const bool reached = mapped_->take_notice() == ring_status::live;
    if (module_keeps_watermark_) return reached;
  }
  const sequence_number total = held().total;
  if (total - last_notified_ < watermark_) return false;
  last_notified_ = total;
  return true;
}

}  // namespace bts
