// SPDX-License-Identifier: MIT
#include "records/time_blocks.hpp"

#include <algorithm>
#include <utility>

#include "records/thread_evidence.hpp"

namespace bts {
namespace {

class listed_blocks final : public time_blocks {
 public:
  explicit listed_blocks(time_block_list blocks) : blocks_(std::move(blocks)) {}
  [[nodiscard]] std::size_t size() const override { return blocks_.size(); }
  [[nodiscard]] sequence_number first_sequence(std::size_t index) const override {
    return blocks_[index]->marks.front().sequence;
  }
  [[nodiscard]] std::shared_ptr<const time_block> load(std::size_t index) const override {
    return blocks_[index];
  }

 private:
  time_block_list blocks_;
};

class blocks_until final : public time_blocks {
 public:
  blocks_until(std::shared_ptr<const time_blocks> whole, sequence_number end)
      : whole_(std::move(whole)), end_(end), size_(whole_->size()) {
    while (size_ > 0 && whole_->first_sequence(size_ - 1) > end) --size_;
  }
  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] sequence_number first_sequence(std::size_t index) const override {
    return whole_->first_sequence(index);
  }
  [[nodiscard]] std::shared_ptr<const time_block> load(std::size_t index) const override {
    auto block = whole_->load(index);
    if (!block || index + 1 < size_) return block;
    auto cut = std::make_shared<time_block>(*block);
    const auto is_later = [this](const auto& item) { return item.sequence > end_; };
    std::erase_if(cut->marks, is_later);
    std::erase_if(cut->calls, is_later);
    return cut;
  }

 private:
  std::shared_ptr<const time_blocks> whole_;
  sequence_number end_;
  std::size_t size_;
};

class retimed_trace final : public trace {
 public:
  retimed_trace(const trace& whole, const std::map<thread_id, thread_times>& times)
      : whole_(whole) {
    for (const auto& [thread, own] : times) {
      thread_evidence& evidence = evidence_[thread] = evidence_of(whole, thread);
      evidence.times = [given = own] { return given; };
    }
    add_evidence_finder(find_evidence);
  }

  [[nodiscard]] std::vector<thread_info> threads() const override { return whole_.threads(); }
  [[nodiscard]] history records(thread_id thread) const override { return whole_.records(thread); }
  [[nodiscard]] std::span<const event> events(thread_id thread) const override {
    return whole_.events(thread);
  }

 private:
  static const thread_evidence* find_evidence(const trace& source, thread_id thread) {
    const auto* view = dynamic_cast<const retimed_trace*>(&source);
    if (!view) return nullptr;
    const auto found = view->evidence_.find(thread);
    return found != view->evidence_.end() ? &found->second : &evidence_of(view->whole_, thread);
  }

  const trace& whole_;
  std::map<thread_id, thread_evidence> evidence_;
};

}  // namespace

time_block_list split_into_blocks(std::span<const time_mark> marks,
                                  std::span<const timed_syscall> calls, time_spent& spent) {
  time_block_list blocks;
  while (!marks.empty()) {
    const auto own = marks.first(std::min(marks.size(), max_block_marks));
    const auto rest = marks.subspan(own.size());
    const auto later = std::ranges::find_if(calls, [&rest](const timed_syscall& call) {
      return !rest.empty() &&
             std::pair(call.sequence, call.end_ns) >= std::pair(rest[0].sequence, rest[0].time_ns);
    });
    blocks.push_back(std::make_shared<const time_block>(
        time_block{spent, {own.begin(), own.end()}, {calls.begin(), later}}));
    for (std::size_t i = 1; i <= own.size() && i < marks.size(); ++i)
      add_interval(spent, marks[i - 1], marks[i]);
    marks = rest;
    calls = {later, calls.end()};
  }
  return blocks;
}

thread_times times_in(time_block_list blocks) {
  return thread_times(std::make_shared<listed_blocks>(std::move(blocks)));
}

thread_times times_until(const thread_times& whole, sequence_number end) {
  if (whole.empty()) return {};
  return thread_times(std::make_shared<blocks_until>(whole.blocks(), end));
}

thread_times times_of(const trace& source, thread_id thread) {
  const auto& times = evidence_of(source, thread).times;
  return times ? times() : thread_times();
}

std::unique_ptr<trace> with_times(const trace& source,
                                  const std::map<thread_id, thread_times>& times) {
  return std::make_unique<retimed_trace>(source, times);
}

}  // namespace bts
