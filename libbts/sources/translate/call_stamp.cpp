// SPDX-License-Identifier: MIT
#include "sources/translate/call_stamp.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace bts::translate {
namespace {

// From the control block.
constexpr std::uint8_t stamp_field(std::size_t position) {
  return static_cast<std::uint8_t>(position - sizeof(call_stamps));
}

}  // namespace

// The first store is what finds the lap over, so that the stamp is made in the same lap as its
// record. If the program has forbidden itself `rdtsc`, that faults, and the branch is stepped.
void emit_stamp(assembler& out, std::uint64_t pc) {
  constexpr std::uint8_t count = stamp_field(offsetof(call_stamps, count));
  constexpr std::uint8_t rax = stamp_field(offsetof(call_stamps, rax));
  constexpr std::uint8_t rcx = stamp_field(offsetof(call_stamps, rcx));
  constexpr std::uint8_t rdx = stamp_field(offsetof(call_stamps, rdx));
  out.emit({0x41, 0x89, 0x03});  // mov [r11], eax
  out.load(reg::r10, offsetof(control_block, own_address));
  out.emit({0x49, 0x89, 0x42, rax});  // mov [r10 + rax], rax
  out.emit({0x49, 0x89, 0x4a, rcx});  // mov [r10 + rcx], rcx
  out.emit({0x49, 0x89, 0x52, rdx});  // mov [r10 + rdx], rdx
  out.mark(stage::stamping, pc);
  out.emit({0x41, 0x0f, 0xb7, 0x4a, count});  // movzx ecx, word [r10 + count]
  out.emit({0x49, 0x8d, 0x8c, 0xca});         // lea rcx, [r10 + rcx * 8 + entries]
  out.number(static_cast<std::uint32_t>(offsetof(call_stamps, entries) - sizeof(call_stamps)));
  out.emit({0x44, 0x89, 0x19});         // mov [rcx], r11d
  out.emit({0x0f, 0x31});               // rdtsc
  out.emit({0x89, 0x41, 3});            // mov [rcx + 3], eax
  out.emit({0x88, 0x51, 7});            // mov [rcx + 7], dl
  out.emit({0x49, 0x8b, 0x4a, count});  // mov rcx, [r10 + count]
  out.emit({0x48, 0x8d, 0x49, 1});      // lea rcx, [rcx + 1]
  out.emit({0x49, 0x89, 0x4a, count});  // mov [r10 + count], rcx
  out.emit({0x49, 0x8b, 0x42, rax});    // mov rax, [r10 + rax]
  out.emit({0x49, 0x8b, 0x4a, rcx});    // mov rcx, [r10 + rcx]
  out.emit({0x49, 0x8b, 0x52, rdx});    // mov rdx, [r10 + rdx]
  out.mark(stage::before, pc);
}

void stamp_reader::start(call_stamps& stamps, std::uint64_t position, sequence_number sequence) {
  stamps_ = &stamps;
  first_position_ = position;
  first_sequence_ = sequence;
  taken_ = stamps.count = 0;
}

bool stamp_reader::has_news() const {
  return stamps_ != nullptr && __atomic_load_n(&stamps_->count, __ATOMIC_RELAXED) != taken_;
}

std::uint64_t stamp_reader::entry(std::uint64_t number) const {
  return __atomic_load_n(&stamps_->entries[number % call_stamps::size], __ATOMIC_RELAXED);
}

// No lap is so long that the bits of a position repeat.
sequence_number stamp_reader::record_of(std::uint64_t stamp) const {
  return first_sequence_ +
         (stamp - first_position_) % (1U << call_stamps::position_bits) / sizeof(raw_record);
}

std::uint64_t stamp_reader::first_from(sequence_number record, std::uint64_t low,
                                       std::uint64_t high) const {
  while (low < high) {
    const std::uint64_t middle = low + (high - low) / 2;
    if (record_of(entry(middle)) < record)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

std::vector<branch_time> stamp_reader::take(sequence_range wanted, const cycle_scale& scale) {
  constexpr unsigned shift = call_stamps::position_bits;
  const std::uint64_t count = __atomic_load_n(&stamps_->count, __ATOMIC_ACQUIRE);
  const std::uint64_t oldest = count - std::min({count, count - taken_, call_stamps::size});
  const std::uint64_t first = first_from(wanted.oldest, oldest, count);
  const std::uint64_t end = first_from(wanted.total, first, count);

  std::vector<branch_time> times(end - first);
  for (std::uint64_t number = first; number < end; ++number) {
    const std::uint64_t stamp = entry(number);
    const auto age = static_cast<std::int64_t>((scale.cycles - (stamp >> shift)) << shift) >> shift;
    times[number - first] = {record_of(stamp) + 1, scale.earliest_ns(scale.cycles - age)};
  }
  taken_ = end;

  // The thread may have come round meanwhile. It writes one stamp ahead of its count.
  std::atomic_thread_fence(std::memory_order_acquire);
  const std::uint64_t ahead = __atomic_load_n(&stamps_->count, __ATOMIC_RELAXED) + 1 - first;
  const std::uint64_t overwritten = ahead - std::min(ahead, call_stamps::size);
  auto kept_end = times.begin();
  for (auto time = times.begin() + std::min(overwritten, times.size()); time != times.end();
       ++time) {
    if (time->sequence <= wanted.oldest || time->sequence > wanted.total) continue;
    wanted.oldest = time->sequence;
    *kept_end++ = *time;
  }
  times.erase(kept_end, times.end());
  return times;
}

}  // namespace bts::translate
