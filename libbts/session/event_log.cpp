// SPDX-License-Identifier: MIT
#include "session/event_log.hpp"

#include <algorithm>
#include <map>

#include "support/address_range.hpp"

namespace bts {
namespace {

class range_set {
 public:
  [[nodiscard]] bool covers(address_range range) const {
    auto it = ends_.upper_bound(range.start);
    return it != ends_.begin() && std::prev(it)->second >= range.end;
  }

  void add(address_range range) {
    auto it = ends_.upper_bound(range.start);
    if (it != ends_.begin() && std::prev(it)->second >= range.start) --it;
    for (; it != ends_.end() && it->first <= range.end; it = ends_.erase(it)) {
      range = {std::min(range.start, it->first), std::max(range.end, it->second)};
    }
    ends_[range.start] = range.end;
  }

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;
};

// Decides, newest first, which events from before the oldest record are still needed. The last
// code at an address is kept even after it was unmapped, to name the target of a stale call.
class relevance {
 public:
  bool operator()(const event& old) {
    if (before_exec_) return false;
    if (const auto* mapped = std::get_if<code_mapped>(&old.what)) {
      const address_range range{mapped->mapping->start, mapped->mapping->end};
      described_.add(range);
      return claim(mapped_, range);
    }
    if (const auto* unmapped = std::get_if<code_unmapped>(&old.what)) {
      return claim(described_, {unmapped->start, unmapped->end});
    }
    if (const auto* saved = std::get_if<code_saved>(&old.what)) {
      const code_copy& copy = *saved->copy;
      return claim(described_, {copy.address, copy.address + copy.contents.size()});
    }
    before_exec_ = std::holds_alternative<program_executed>(old.what);
    return before_exec_ || std::holds_alternative<thread_started>(old.what);
  }

 private:
  static bool claim(range_set& taken, address_range range) {
    const bool needed = !taken.covers(range);
    taken.add(range);
    return needed;
  }

  range_set mapped_;
  range_set described_;
  bool before_exec_ = false;
};

}  // namespace

void event_log::make_room(sequence_number oldest, const thread_evidence& evidence) {
  if (events_.size() >= prune_at_) {
    prune(oldest, evidence);
    prune_at_ = std::max(prune_at_, 2 * events_.size());
  }
  if (needs_room()) events_.reserve(2 * events_.size() + room_kept);
}

void event_log::prune(sequence_number oldest, const thread_evidence& evidence) {
  relevance is_needed;
  const auto kept = std::remove_if(events_.rbegin(), events_.rend(), [&](const event& happened) {
    if (evidence.has_records_around(happened.sequence)) {
      is_needed = {};  // What came later does not make the code of those records unneeded.
      return false;
    }
    return happened.sequence < oldest && !is_needed(happened);
  });
  events_.erase(events_.begin(), kept.base());
}

}  // namespace bts
