// SPDX-License-Identifier: MIT
#include "records/thread_evidence.hpp"

#include <algorithm>
#include <mutex>

#include "records/time_blocks.hpp"

namespace bts {
namespace {

class evidence_finders {
 public:
  static evidence_finders& all() {
    static evidence_finders finders;
    return finders;
  }
  void add(evidence_finder finder) {
    const std::scoped_lock locked(mutex_);
    if (std::ranges::find(finders_, finder) == finders_.end()) finders_.push_back(finder);
  }
  // A copy, since a finder may ask in turn about the trace that its own is a view of.
  std::vector<evidence_finder> list() {
    const std::scoped_lock locked(mutex_);
    return finders_;
  }

 private:
  std::mutex mutex_;
  std::vector<evidence_finder> finders_;
};

bool changes_mapping_of(const event& happened, const code_copy& copy) {
  const auto overlaps = [&copy](std::uint64_t start, std::uint64_t end) {
    return start < copy.address + copy.contents.size() && copy.address < end;
  };
  if (const auto* mapped = std::get_if<code_mapped>(&happened.what))
    return overlaps(mapped->mapping->start, mapped->mapping->end);
  const auto* unmapped = std::get_if<code_unmapped>(&happened.what);
  return unmapped && overlaps(unmapped->start, unmapped->end);
}

// Code is often saved some time after it ran. Adds the copies among `later` that hold for the
// records before `sequence`, as if they had been made then.
void add_code_saved_later(std::span<const event> later, sequence_number sequence,
                          std::vector<event>& out) {
  constexpr std::size_t max_mapping_changes = 1024;  // Each copy is compared with all of them.
  std::vector<const event*> mapping_changes;
  for (const event& happened : later) {
    if (std::holds_alternative<program_executed>(happened.what) ||
        mapping_changes.size() == max_mapping_changes)
      return;
    if (std::holds_alternative<code_mapped>(happened.what) ||
        std::holds_alternative<code_unmapped>(happened.what))
      mapping_changes.push_back(&happened);
    const auto* saved = std::get_if<code_saved>(&happened.what);
    if (!saved || (!saved->since_mapped && saved->uncertain_since >= sequence)) continue;
    if (std::ranges::any_of(mapping_changes, [saved](const event* change) {
          return changes_mapping_of(*change, *saved->copy);
        }))
      continue;
    out.push_back({sequence, code_saved{saved->copy, std::min(saved->uncertain_since, sequence),
                                        saved->since_mapped}});
  }
}

std::vector<event> events_until(std::span<const event> all, const handled_fault& fault) {
  const auto end = std::ranges::find_if(all, [&fault](const event& happened) {
    const auto* signal = std::get_if<signal_delivered>(&happened.what);
    return happened.sequence > fault.sequence ||
           (happened.sequence == fault.sequence && signal && signal->pc == fault.signal.pc &&
            signal->number == fault.signal.number);
  });
  std::vector<event> events(all.begin(), end);
  add_code_saved_later({end, all.end()}, fault.sequence, events);
  signal_delivered fatal = fault.signal;
  fatal.handler = 0;
  events.push_back({fault.sequence, std::move(fatal)});
  return events;
}

// A trace in which one thread has gone no further than to an earlier stack of its own.
class earlier_view final : public trace {
 public:
  // `copied` are the records that were kept with the stack, if any.
  earlier_view(const trace& whole, thread_id thread, sequence_number sequence,
               std::shared_ptr<const saved_stack> stack, const history& copied,
               std::vector<event> events)
      : whole_(whole),
        thread_(thread),
        records_(whole.records(thread).slice({0, sequence})),
        events_(std::move(events)),
        evidence_(evidence_of(whole, thread)) {
    if (copied.size() > records_.size()) records_ = copied;
    // The ring has moved on, and there is no copy: no records, but at the right place.
    if (records_.range().total != sequence)
      records_ = history(std::make_shared<no_records>(sequence));

    const auto is_later = [sequence](const auto& item) { return item->sequence > sequence; };
    std::erase_if(evidence_.failed_calls, is_later);
    std::erase_if(evidence_.output, is_later);
    std::erase_if(evidence_.faults,
                  [sequence](const kept_fault& kept) { return kept.fault->sequence >= sequence; });
    if (evidence_.announcement.stack && is_later(evidence_.announcement.stack))
      evidence_.announcement = {};
    evidence_.stack = std::move(stack);
    evidence_.times = [times = times_until(times_of(whole, thread), sequence)] { return times; };
    add_evidence_finder(find_evidence);
  }

  [[nodiscard]] std::vector<thread_info> threads() const override { return whole_.threads(); }
  [[nodiscard]] history records(thread_id thread) const override {
    return thread == thread_ ? records_ : whole_.records(thread);
  }
  [[nodiscard]] std::span<const event> events(thread_id thread) const override {
    return thread == thread_ ? events_ : whole_.events(thread);
  }

 private:
  class no_records final : public record_store {
   public:
    explicit no_records(sequence_number total) : total_(total) {}
    sequence_range held() override { return {total_, total_}; }
    void read(sequence_number /*first*/, std::span<record> out) override {
      std::ranges::fill(out, gap{gap_reason::overwritten});
    }

   private:
    sequence_number total_;
  };

  static const thread_evidence* find_evidence(const trace& source, thread_id thread) {
    const auto* view = dynamic_cast<const earlier_view*>(&source);
    if (!view) return nullptr;
    return thread == view->thread_ ? &view->evidence_ : &evidence_of(view->whole_, thread);
  }

  const trace& whole_;
  thread_id thread_;
  history records_;
  std::vector<event> events_;
  thread_evidence evidence_;
};

}  // namespace

bool thread_evidence::has_records_around(sequence_number sequence) const {
  const auto surround = [sequence](const history& records) {
    return sequence >= records.range().oldest && sequence <= records.range().total;
  };
  return std::ranges::any_of(faults, surround, &kept_fault::records) ||
         (announcement.stack && surround(announcement.records));
}

void add_evidence_finder(evidence_finder finder) {
  evidence_finders::all().add(finder);
}

const thread_evidence& evidence_of(const trace& source, thread_id thread) {
  for (const evidence_finder finder : evidence_finders::all().list())
    if (const thread_evidence* found = finder(source, thread)) return *found;
  static const thread_evidence none;
  return none;
}

std::shared_ptr<const saved_stack> last_stack(const trace& source, thread_id thread) {
  return evidence_of(source, thread).stack;
}

std::vector<std::shared_ptr<const handled_fault>> handled_faults(const trace& source,
                                                                 thread_id thread) {
  std::vector<std::shared_ptr<const handled_fault>> faults;
  for (const kept_fault& kept : evidence_of(source, thread).faults) faults.push_back(kept.fault);
  return faults;
}

std::unique_ptr<trace> trace_at_fault(const trace& source, const handled_fault& fault) {
  history copied;
  for (const kept_fault& kept : evidence_of(source, fault.thread).faults)
    if (kept.fault->sequence == fault.sequence && kept.records.size() > copied.size())
      copied = kept.records;
  return std::make_unique<earlier_view>(source, fault.thread, fault.sequence, fault.stack, copied,
                                        events_until(source.events(fault.thread), fault));
}

std::unique_ptr<trace> trace_at_announcement(const trace& source, thread_id thread) {
  const auto& [stack, copied] = evidence_of(source, thread).announcement;
  if (!stack) return nullptr;
  const std::span<const event> all = source.events(thread);
  const auto end = std::ranges::upper_bound(all, stack->sequence, {}, &event::sequence);
  std::vector<event> events(all.begin(), end);
  add_code_saved_later({end, all.end()}, stack->sequence, events);
  return std::make_unique<earlier_view>(source, thread, stack->sequence, stack, copied,
                                        std::move(events));
}

std::shared_ptr<const process_description> process_of(const trace& source, thread_id thread) {
  return evidence_of(source, thread).process;
}

std::vector<std::shared_ptr<const failed_call>> last_failed_calls(const trace& source,
                                                                  thread_id thread) {
  return evidence_of(source, thread).failed_calls;
}

std::vector<std::shared_ptr<const output_piece>> last_output(const trace& source) {
  std::vector<std::shared_ptr<const output_piece>> pieces;
  for (const thread_info& thread : source.threads()) {
    const auto& own = evidence_of(source, thread.id).output;
    pieces.insert(pieces.end(), own.begin(), own.end());
  }
  std::ranges::stable_sort(pieces, {}, &output_piece::order);
  return pieces;
}

}  // namespace bts
