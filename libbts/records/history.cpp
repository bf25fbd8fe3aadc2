// SPDX-License-Identifier: MIT
#include <algorithm>

#include <bts/history.hpp>
#include <bts/trace.hpp>

namespace bts {
namespace {

// Small enough for the first-level cache, large enough to hide a system call.
constexpr std::uint64_t batch_records = 1024;

}  // namespace

record_store::~record_store() = default;
trace::~trace() = default;
trace_sink::~trace_sink() = default;

history::history(std::shared_ptr<record_store> store)
    : window_(std::make_shared<window>()), range_(store->held()) {
  window_->bounds = range_;
  window_->store = std::move(store);
}

history history::last(std::uint64_t count) const {
  return slice({range_.total - std::min(count, range_.size()), range_.total});
}

history history::slice(sequence_range wanted) const {
  history part = *this;
  part.range_.oldest = std::clamp(wanted.oldest, range_.oldest, range_.total);
  part.range_.total = std::clamp(wanted.total, part.range_.oldest, range_.total);
  return part;
}

std::span<record> history::read(sequence_number first, std::span<record> out) const {
  if (first < range_.oldest || first >= range_.total) return {};
  out = out.first(std::min<std::uint64_t>(out.size(), range_.total - first));
  window_->store->read(first, out);
  return out;
}

// Batches are aligned, so that they serve a walk in either direction.
void history::window::fetch(sequence_number sequence) {
  const sequence_number aligned = sequence - sequence % batch_records;
  first = std::max(aligned, bounds.oldest);
  count = std::min(batch_records - (first - aligned), bounds.total - first);
  records.resize(count);
  store->read(first, records);
}

}  // namespace bts
