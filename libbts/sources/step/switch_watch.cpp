// SPDX-License-Identifier: MIT
#include "sources/step/switch_watch.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>
#include <utility>

#include "support/address_range.hpp"
#include "support/monotonic.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

constexpr std::uint64_t data_bytes = 8 * page_size;

}  // namespace

switch_watch::switch_watch(pid_t tid, record_log& log) : log_(log) {
  perf_event_attr wanted{};
  wanted.size = sizeof wanted;
  wanted.type = PERF_TYPE_SOFTWARE;
  wanted.config = PERF_COUNT_SW_DUMMY;
  wanted.sample_type = PERF_SAMPLE_TIME;
  wanted.context_switch = wanted.sample_id_all = wanted.use_clockid = 1;
  wanted.exclude_kernel = wanted.exclude_hv = 1;
  wanted.clockid = CLOCK_MONOTONIC;
  // The mapping keeps the event alive.
  const unique_fd event(
      static_cast<int>(syscall(SYS_perf_event_open, &wanted, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event) return;
  void* mapped =
      mmap(nullptr, page_size + data_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  if (mapped != MAP_FAILED) buffer_ = static_cast<perf_event_mmap_page*>(mapped);
}

switch_watch::~switch_watch() {
  if (buffer_ != nullptr) munmap(buffer_, page_size + data_bytes);
}

void switch_watch::paused(bool is_paused) {
  resumed_at_ = monotonic_ns();
  log_.append(schedule{resumed_at_, !is_paused});
}

void switch_watch::stopped(bool in_call) {
  if (uses_perf()) {
    while (const auto away = next_absence()) {
      log_.append(schedule{away->departed_ns, false, in_call});
      log_.append(schedule{away->arrived_ns, true, in_call});
    }
    if (std::exchange(has_lost_some_, false)) log_.append(gap{gap_reason::schedule_lost});
  } else if (in_call) {
    log_.append(schedule{resumed_at_, false});
    log_.append(schedule{monotonic_ns(), true});
  }
  resumed_at_ = monotonic_ns();
}

// Records and their fields are aligned to 8 bytes, so no field wraps around.
template <typename T>
T switch_watch::load(std::uint64_t position) const {
  T value;
  const char* data = reinterpret_cast<const char*>(buffer_) + page_size;
  std::memcpy(&value, data + position % data_bytes, sizeof value);
  return value;
}

void switch_watch::forget_the_past() {
  resumed_at_ = monotonic_ns();
  while (uses_perf() && next_absence()) {
  }
}

// The last departure is a stop itself, and so is never paired.
std::optional<absence> switch_watch::next_absence() {
  const std::uint64_t head = __atomic_load_n(&buffer_->data_head, __ATOMIC_ACQUIRE);
  std::optional<absence> found;
  std::uint64_t at = buffer_->data_tail;
  while (at < head && !found) {
    const auto header = load<perf_event_header>(at);
    const auto time = load<std::uint64_t>(at + sizeof header);
    at += header.size;
    has_lost_some_ |= header.type == PERF_RECORD_LOST;
    if (header.type != PERF_RECORD_SWITCH) continue;
    if (header.misc & PERF_RECORD_MISC_SWITCH_OUT) {
      departed_at_ = time;
    } else if (departed_at_ > resumed_at_) {
      found = {std::exchange(departed_at_, 0), time};
    }
  }
  __atomic_store_n(&buffer_->data_tail, at, __ATOMIC_RELEASE);
  return found;
}

}  // namespace bts
