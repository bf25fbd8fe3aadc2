// SPDX-License-Identifier: MIT
#include "sources/translate/journal_reader.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>
#include <vector>

namespace bts::translate {
namespace {

// Appends the entries of a ring that are new since `read`, and were not overwritten meanwhile.
template <typename Ring>
void take_entries(const Ring& ring, std::uint64_t& read, std::vector<raw_syscall>& out) {
  const std::uint64_t count = __atomic_load_n(&ring.count, __ATOMIC_ACQUIRE);
  for (std::uint64_t age = std::min(count - std::exchange(read, count), Ring::size); age > 0;
       --age) {
    const raw_syscall entry = ring.entries[(count - age) % Ring::size];
    std::atomic_thread_fence(std::memory_order_acquire);
    if (__atomic_load_n(&ring.count, __ATOMIC_RELAXED) - (count - age) < Ring::size) {
      out.push_back(entry);
    }
  }
}

}  // namespace

void journal_reader::start(const syscall_journal& journal) {
  failures_read_ = journal.failures.count;
  writes_read_ = journal.writes.count;
}

void journal_reader::read(traced_thread& thread, thread_buffer& buffer) {
  const syscall_journal& journal = buffer.journal();
  std::vector<raw_syscall> calls;
  take_entries(journal.failures, failures_read_, calls);
  take_entries(journal.writes, writes_read_, calls);
  std::ranges::stable_sort(calls, {}, &raw_syscall::position);

  constexpr std::uint64_t ring_bytes = sizeof journal.output;
  std::array<std::uint8_t, most_output_bytes> copy;
  for (const raw_syscall& made : calls) {
    const system_call call{static_cast<int>(made.number), {made.descriptor}};
    if (!is_noteworthy(call, made.result)) continue;
    const auto output =
        std::span(copy).first(std::clamp<std::int64_t>(made.result, 0, copy.size()));
    if (!output.empty()) {
      const std::uint64_t start = made.output_start % ring_bytes;
      if (start + output.size() > ring_bytes) continue;
      std::copy_n(&journal.output[start], output.size(), output.begin());
      std::atomic_thread_fence(std::memory_order_acquire);
      if (__atomic_load_n(&journal.output_end, __ATOMIC_RELAXED) - made.output_start > ring_bytes)
        continue;
    }
    thread.note_syscall({call.number, static_cast<int>(made.descriptor), made.result,
                         buffer.sequence_at(made.position), output});
  }
}

}  // namespace bts::translate
