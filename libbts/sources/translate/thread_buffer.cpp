// SPDX-License-Identifier: MIT
#include "sources/translate/thread_buffer.hpp"

#include <algorithm>
#include <array>

namespace bts::translate {
namespace {

constexpr std::uint64_t capacity = buffer_bytes / sizeof(raw_record);
constexpr std::uint64_t first_lap = 1 << 14;
// When every record is wanted, the tracer sets the pace, and works best from its cache.
constexpr std::uint64_t longest_streamed_lap = 1 << 16;

}  // namespace

thread_buffer::thread_buffer(arena& memory, thread_slot slot, const edge_table& edges,
                             record_log& log, const session_options& options)
    : memory_(memory),
      slot_(slot),
      edges_(edges),
      log_(log),
      kept_(options.sink != nullptr ? UINT64_MAX : options.ring_records),
      longest_lap_(options.sink != nullptr ? longest_streamed_lap : capacity) {
  if (options.watermark != 0) longest_lap_ = std::min(longest_lap_, options.watermark);
  lap_ = std::min(first_lap, longest_lap_);
  taken_ = written_ = capacity - lap_;
  control().position = address_of(written_);
  log_.set_backlog(this);
}

thread_buffer::~thread_buffer() {
  drain();
  log_.set_backlog(nullptr);
  memory_.return_slot(slot_, growth_);
}

std::uint64_t thread_buffer::address_of(std::uint64_t index) const {
  return slot_.address + page_size + index * sizeof(raw_record);
}

raw_record* thread_buffer::records() const {
  return reinterpret_cast<raw_record*>(slot_.data + page_size);
}

bool thread_buffer::advance_to(std::uint64_t position) {
  if (position < address_of(written_) || position > address_of(capacity) ||
      position % sizeof(raw_record) != 0) {
    return false;
  }
  written_ = (position - address_of(0)) / sizeof(raw_record);
  return true;
}

void thread_buffer::settle(std::uint64_t position) {
  const bool plausible = advance_to(position);
  control().position = address_of(written_);
  if (!plausible) log_.append(gap{gap_reason::corrupted});
}

raw_record* thread_buffer::pending() const {
  return written_ < capacity ? &records()[written_] : nullptr;
}

std::uint64_t thread_buffer::prepare() {
  if (written_ == capacity) start_lap();
  return control().position = address_of(written_);
}

void thread_buffer::start_lap() {
  std::span<const raw_record> fresh(records() + taken_, written_ - taken_);
  if (fresh.size() >= kept_) {
    dropped_ += copied_.size() + left_in_place_ + fresh.size() - kept_;
    copied_.clear();
    fresh = fresh.last(kept_);
    left_in_place_ = lap_ / 2 >= kept_ ? kept_ : 0;
  } else if (copied_.size() >= std::min(kept_, capacity)) {
    drain_copied();
  }
  if (left_in_place_ == 0) copied_.insert(copied_.end(), fresh.begin(), fresh.end());

  const std::uint64_t more = std::min(lap_ / 4, longest_lap_ - lap_);
  if (memory_.allow_growth(more * sizeof(raw_record))) {
    growth_ += more * sizeof(raw_record);
    lap_ += more;
  }
  taken_ = written_ = capacity - lap_;
}

std::uint64_t thread_buffer::size() {
  advance_to(__atomic_load_n(&control().position, __ATOMIC_ACQUIRE));
  return dropped_ + copied_.size() + left_in_place_ + written_ - taken_;
}

void thread_buffer::drain_copied() {
  log_.skip(std::exchange(dropped_, 0));
  if (copied_.empty()) return;
  constexpr std::size_t batch_size = 512;
  std::array<record, batch_size> batch;
  for (std::span<const raw_record> raw = copied_; !raw.empty();) {
    const std::size_t count = std::min(raw.size(), batch_size);
    const std::size_t gaps = edges_.expand(raw.first(count), batch.data());
    log_.store(std::span(batch).first(count), gaps);
    raw = raw.subspan(count);
  }
  copied_.clear();
}

void thread_buffer::copy_out() {
  // Copy, then look again: if the thread has reached what was left in place, it is dropped below.
  size();
  if (written_ - taken_ < kept_) {
    const raw_record* end = records() + capacity;
    copied_.insert(copied_.end(), end - std::exchange(left_in_place_, 0), end);
    size();
  }
  if (written_ - taken_ >= kept_) {
    dropped_ += copied_.size() + std::exchange(left_in_place_, 0) + written_ - taken_ - kept_;
    copied_.clear();
    taken_ = written_ - kept_;
  }
  copied_.insert(copied_.end(), records() + taken_, records() + written_);
  taken_ = written_;
  if (copied_.size() / 2 > kept_) {
    dropped_ += copied_.size() - kept_;
    copied_.erase(copied_.begin(), copied_.end() - static_cast<std::ptrdiff_t>(kept_));
  }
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
  edges_.expand(std::span(copied_).subspan(first + lost - dropped_, out.size() - lost), &out[lost]);
}

}  // namespace bts::translate
