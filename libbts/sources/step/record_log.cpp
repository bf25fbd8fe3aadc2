// SPDX-License-Identifier: MIT
#include "sources/step/record_log.hpp"

#include <algorithm>
#include <array>

namespace bts {

record_log::record_log(thread_id thread, const session_options& options)
    : thread_(thread),
      sink_(options.sink),
      on_keys_(direct_sink::of(options.sink).on_keys),
      watermark_(options.watermark),
      ring_(options.ring_records) {}

void record_log::continue_from(record_store& earlier, std::uint64_t not_branches) {
  const sequence_range held = earlier.held();
  ring_.skip(held.oldest);
  other_records_ = not_branches;
  std::array<record, 512> batch;
  for (sequence_number next = held.oldest; next < held.total; next += batch.size()) {
    const auto part =
        std::span(batch).first(std::min<std::uint64_t>(batch.size(), held.total - next));
    earlier.read(next, part);
    ring_.append(part);
  }
}

void record_log::catch_up() {
  if (backlog_ != nullptr) backlog_->drain();
}

void record_log::append(const record& made) {
  catch_up();
  store({&made, 1}, made.is_branch() ? 0 : 1);
}

void record_log::store(std::span<const record> oldest_first, std::size_t not_branches) {
  other_records_ += not_branches;
  if (sink_ != nullptr) sink_->on_records(thread_, ring_.held().total, oldest_first);
  ring_.append(oldest_first);
}

void record_log::skip(std::uint64_t branches) {
  ring_.skip(branches);
}

void record_log::pass_on(const keyed_records& oldest_first) {
  on_keys_(thread_, ring_.held().total, oldest_first);
  ring_.skip(oldest_first.keys.size());
}

sequence_range record_log::held() {
  const std::uint64_t total = ring_.held().total + (backlog_ != nullptr ? backlog_->size() : 0);
  return {total - std::min(total, ring_.capacity()), total};
}

void record_log::read(sequence_number first, std::span<record> out) {
  const sequence_number stored = ring_.held().total;
  if (backlog_ != nullptr && first >= stored && first + out.size() <= stored + backlog_->size()) {
    return backlog_->read(first - stored, out);
  }
  if (first + out.size() > stored) catch_up();
  ring_.read(first, out);
}

thread_counters record_log::counters() {
  const sequence_range range = held();
  return {.written = range.total, .lost = range.oldest, .branches = range.total - other_records_};
}

bool record_log::take_watermark() {
  if (watermark_ == 0) return false;
  const sequence_number total = held().total;
  if (total - last_notified_ < watermark_) return false;
  last_notified_ = total;
  return true;
}

}  // namespace bts
