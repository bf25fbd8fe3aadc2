// SPDX-License-Identifier: MIT
// Unwinding here would mean reading every library's tables while the program waits. But all that
// an unwinder reads from a stack are return addresses and saved pointers into a stack. So the words
// that may be either are kept, which takes microseconds, and they are unwound when someone asks.
#include "session/stack_saver.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "support/proc_files.hpp"
#include "x86/registers.hpp"
#include "x86/stack_frames.hpp"

namespace bts {
namespace {

// Most stacks end within this much, and are then saved without a look at the process's maps.
constexpr std::uint64_t usual_stack_bytes = 256 << 10;
// A stack that lies among other data, as a coroutine's does, has no end that we could know. This
// much of it is read, and more while its frame pointers lead further.
constexpr std::uint64_t unbounded_stack_bytes = 256 << 10;
constexpr std::uint64_t unbounded_stack_bytes_at_exit = 16 << 10;
constexpr std::uint64_t max_stack_bytes = 64 << 20;
// A signal frame may lead to another stack, and that to another.
constexpr std::size_t max_stacks = 8;
// How far a stack pointer can be below its stack, after an overflow.
constexpr std::uint64_t max_overflow_bytes = 16 << 20;
// The C library puts a thread's descriptor at the top of the thread's stack.
constexpr std::uint64_t max_descriptor_bytes = 16 << 10;

class stack_reader {
 public:
  stack_reader(const traced_thread& thread, const saved_stack& stack)
      : space_(*thread.space),
        tid_(thread.task.tid()),
        stack_(stack),
        word_size_(stack.is_32_bit ? 4 : 8) {}

  std::vector<stack_word> read() {
    std::vector<stack_start> starts{{stack_pointer(stack_.regs), frame_pointer(stack_.regs)}};
    for (std::size_t next = 0; next < starts.size() && areas_.size() < max_stacks; ++next) {
      if (is_in_area(starts[next].stack_pointer)) continue;
      areas_.push_back(read_area(starts[next]));
      find_signal_frames(areas_.back(), starts);
      follow_frames_out(areas_.back(), starts[next].frame_pointer, starts);
    }

    // Above the outermost frame lie only arguments and the environment.
    for (area& each : areas_) {
      const auto last = std::find_if(each.words.rbegin(), each.words.rend(),
                                     [this](std::uint64_t value) { return is_code(value); });
      each.words.erase(last.base(), each.words.end());
    }
    for (const area& each : areas_) {
      std::uint64_t address = each.start;
      for (const std::uint64_t value : each.words) {
        if (is_in_area(value) || is_code(value)) kept_.push_back({address, value});
        address += word_size_;
      }
    }
    if (!std::ranges::is_sorted(kept_, {}, &stack_word::address))
      std::ranges::stable_sort(kept_, {}, &stack_word::address);
    kept_.erase(std::ranges::unique(kept_, {}, &stack_word::address).begin(), kept_.end());
    return std::move(kept_);
  }

 private:
  struct stack_start {
    std::uint64_t stack_pointer;
    std::uint64_t frame_pointer;
  };
  struct area {
    std::uint64_t start = 0;
    std::vector<std::uint64_t> words;
  };

  [[nodiscard]] std::uint64_t end_of(const area& part) const {
    return part.start + part.words.size() * word_size_;
  }
  [[nodiscard]] bool is_in_area(std::uint64_t address) const {
    return std::ranges::any_of(
        areas_, [&](const area& each) { return address >= each.start && address <= end_of(each); });
  }
  bool is_code(std::uint64_t address) {
    if (address < page_size) return false;
    if (last_code_.contains(address)) return true;
    const code_area* region = space_.code.find(address);
    if (region) last_code_ = region->range;
    return region != nullptr;
  }

  // Returns whether there was memory all the way to `end`.
  bool extend(area& part, std::uint64_t end) const {
    std::array<std::uint8_t, 16 << 10> buffer;
    end = std::min(end, part.start + max_stack_bytes);
    while (end_of(part) + word_size_ <= end) {
      const auto wanted = std::span(buffer).first(std::min(buffer.size(), end - end_of(part)));
      const auto got = space_.memory.read(end_of(part), wanted);
      for (std::size_t at = 0; at + word_size_ <= got.size(); at += word_size_) {
        std::uint64_t& word = part.words.emplace_back();
        word_size_ == 8 ? std::memcpy(&word, &got[at], 8) : std::memcpy(&word, &got[at], 4);
      }
      if (got.size() < wanted.size()) return false;
    }
    return true;
  }

  area read_area(const stack_start& from) {
    // An epilogue leaves saved registers below the stack pointer.
    area part{(from.stack_pointer - red_zone_bytes) & ~(word_size_ - 1)};
    const std::uint64_t descriptor = thread_pointer(stack_.regs);
    const bool ends_soon = descriptor - part.start <= usual_stack_bytes;
    const bool read_all = extend(part, ends_soon ? descriptor : part.start + usual_stack_bytes);
    if (ends_soon ? read_all : !read_all && end_of(part) > from.stack_pointer) return part;

    const std::optional<address_range> mapping = mapping_of(from.stack_pointer);
    if (mapping && mapping->start > part.start) part = {mapping->start};
    if (mapping && is_whole_stack(*mapping)) {
      extend(part, mapping->end);
    } else {
      const bool at_exit = stack_.occasion == stack_occasion::exit;
      read_unbounded(part, from.frame_pointer, mapping ? mapping->end : UINT64_MAX,
                     at_exit ? unbounded_stack_bytes_at_exit : unbounded_stack_bytes);
    }
    return part;
  }

  void read_unbounded(area& part, std::uint64_t frame_pointer, std::uint64_t limit,
                      std::uint64_t at_least) {
    std::uint64_t end = std::min(limit, part.start + at_least);
    for (std::uint64_t floor = part.start;
         frame_pointer >= floor && frame_pointer < end && frame_pointer % word_size_ == 0;) {
      end = std::min(limit, std::max(end, frame_pointer + at_least));
      if (frame_pointer >= end_of(part)) extend(part, end);
      if (frame_pointer >= end_of(part)) break;
      floor = frame_pointer + word_size_;
      frame_pointer = part.words[(frame_pointer - part.start) / word_size_];
    }
    extend(part, end);
    part.words.resize(std::min(part.words.size(), (end - part.start) / word_size_));
  }

  // The memory that a stack pointer is in, or has just overflowed from.
  std::optional<address_range> mapping_of(std::uint64_t stack_pointer) {
    if (!writable_) {
      writable_.emplace();
      if (const auto maps = read_maps(tid_))
        for (const maps_entry& entry : *maps)
          if (entry.writable) writable_->push_back(entry.range);
    }
    const auto found = std::ranges::upper_bound(*writable_, stack_pointer, {}, &address_range::end);
    if (found == writable_->end() || found->start > stack_pointer + max_overflow_bytes)
      return std::nullopt;
    return *found;
  }

  // The main thread's stack is the highest memory of a process.
  [[nodiscard]] bool is_whole_stack(const address_range& mapping) const {
    return (writable_ && mapping.start == writable_->back().start) ||
           mapping.end - thread_pointer(stack_.regs) <= max_descriptor_bytes;
  }

  // Frame pointers may lead on to another stack, as from Go's system stack to the goroutine that it
  // works for.
  void follow_frames_out(const area& part, std::uint64_t frame_pointer,
                         std::vector<stack_start>& starts) {
    bool has_chain = false;
    for (std::uint64_t floor = part.start;
         frame_pointer >= floor && frame_pointer + word_size_ < end_of(part);) {
      const std::size_t index = (frame_pointer - part.start) / word_size_;
      if (!is_code(part.words[index + 1])) return;
      has_chain = true;
      floor = frame_pointer + word_size_;
      frame_pointer = part.words[index];
    }
    if (!has_chain || stack_.is_32_bit || frame_pointer < page_size || is_in_area(frame_pointer))
      return;
    if (is_code(space_.memory.read_value<std::uint64_t>(frame_pointer + word_size_).value_or(0)))
      starts.push_back({frame_pointer, frame_pointer});
  }

  // The program counter of a signal frame is kept even if it is wild, as after a bad call.
  void find_signal_frames(const area& part, std::vector<stack_start>& starts) {
    for (std::size_t index = 0; index < part.words.size(); ++index) {
      const auto slots = signal_context_at(part.words, index, stack_.is_32_bit);
      if (!slots) continue;
      for (const std::size_t slot : {slots->pc, slots->stack_pointer})
        kept_.push_back({part.start + slot * word_size_, part.words[slot]});
      starts.push_back({part.words[slots->stack_pointer], part.words[slots->frame_pointer]});
    }
  }

  const address_space& space_;
  pid_t tid_;
  const saved_stack& stack_;
  std::uint64_t word_size_;
  std::optional<std::vector<address_range>> writable_;  // By address; read when first needed.
  address_range last_code_;
  std::vector<area> areas_;
  std::vector<stack_word> kept_;
};

}  // namespace

void save_stack_words(const traced_thread& thread, saved_stack& stack) {
  stack.words = stack_reader(thread, stack).read();
}

}  // namespace bts
