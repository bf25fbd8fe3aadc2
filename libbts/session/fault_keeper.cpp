// SPDX-License-Identifier: MIT
#include "session/fault_keeper.hpp"

#include <algorithm>

#include "session/stack_saver.hpp"
#include "x86/instruction.hpp"

namespace bts {
namespace {

constexpr std::size_t crash_stack_bytes = 512;
constexpr std::uint64_t brief_fault_records = 256;
// A known fault is kept in full again once the thread has taken so many times the branches that
// would be copied. That bounds the cost to about a hundredth of its time.
constexpr std::uint64_t branches_per_copied_record = 256;
constexpr std::size_t max_kept_faults = 4;
constexpr std::size_t max_running_handlers = 64;
constexpr std::size_t max_fault_kinds = 1 << 16;
// How far from a stack pointer an address still counts as being on that stack.
constexpr std::uint64_t stack_reach = 1 << 20;

class copied_records final : public record_store {
 public:
  // The newest `count`.
  copied_records(record_store& ring, std::uint64_t count) : range_(ring.held()) {
    range_.oldest = range_.total - std::min(count, range_.size());
    records_.resize(range_.size());
    ring.read(range_.oldest, records_);
  }
  sequence_range held() override { return range_; }
  void read(sequence_number first, std::span<record> out) override {
    std::ranges::copy(std::span(records_).subspan(first - range_.oldest, out.size()), out.begin());
  }

 private:
  sequence_range range_;
  std::vector<record> records_;
};

bytes copy_of(const address_space& space, std::uint64_t address, std::size_t size) {
  bytes copy(size);
  copy.resize(space.breakpoints.read(address, copy).size());
  return copy;
}

std::optional<std::uint64_t> indirect_target(const traced_thread& thread, const registers& regs,
                                             const instruction& branch) {
  const auto [is_in_memory, address] = source_of_target(branch, regs);
  if (!is_in_memory) return address;
  const process_memory& memory = thread.space->memory;
  if (thread.task.is_32_bit()) return memory.read_value<std::uint32_t>(address);
  return memory.read_value<std::uint64_t>(address);
}

}  // namespace

history copy_newest_records(record_store& ring, std::uint64_t count) {
  return history(std::make_shared<copied_records>(ring, count));
}

bool needs_registers(const siginfo_t& signal, const registers& regs) {
  const auto address = reinterpret_cast<std::uint64_t>(signal.si_addr);
  return (signal.si_signo == SIGSEGV || signal.si_signo == SIGBUS) && is_fault(signal) &&
         (signal.si_code == SI_KERNEL ||
          address - stack_pointer(regs) + stack_reach < 2 * stack_reach);
}

std::shared_ptr<const crash_state> capture_crash(const traced_thread& thread,
                                                 const registers& regs) {
  crash_state crash;
  crash.regs = regs;
  crash.code = copy_of(*thread.space, program_counter(regs), max_instruction_length);
  crash.stack = copy_of(*thread.space, stack_pointer(regs), crash_stack_bytes);
  instruction last;
  if (decode(crash.code, program_counter(regs), thread.task.is_32_bit(), last) &&
      last.effect == flow::branch && !last.has_fixed_target() && !last.is_far()) {
    crash.branch_target = indirect_target(thread, regs, last);
  }
  return std::make_shared<const crash_state>(std::move(crash));
}

fault_keeper::fault_kind fault_keeper::kind_of(const signal_delivered& signal) {
  return {signal.pc, signal.number, signal.code, signal.fault_address < page_size};
}

// The faults stay: a handler may have started a crash reporter.
void fault_keeper::program_replaced() {
  handlers_.clear();
  survived_ = std::make_shared<std::map<fault_kind, std::uint64_t>>();
}

void fault_keeper::handler_entered(const signal_delivered& signal, const registers& struck,
                                   record_store& records) {
  running_handler entered{stack_pointer(thread_.task.regs()), signal.pc};
  if (!dumps_core_by_default(signal.number)) {
    if (handlers_.empty()) return;
  } else {
    // A handler that this fault is not inside has left by longjmp.
    while (!handlers_.empty() &&
           handlers_.back().signal_frame - stack_pointer(struck) > stack_reach)
      end_handler(handler_outcome::abandoned);

    const auto last = faults_.empty() ? nullptr : faults_.back().fault;
    if (last && last->outcome == handler_outcome::returned && last->signal.pc == signal.pc &&
        last->returned_at == records.held().total) {
      // The handler has passed the fault on, by putting back another and returning.
      handled_fault again = *last;
      again.outcome = handler_outcome::running;
      again.returned_at = again.returned_to = 0;
      replace(last, std::move(again));
    } else {
      make_room();
      faults_.push_back(capture(signal, struck, records));
    }
    entered.fault = faults_.back().fault;
  }
  if (handlers_.size() == max_running_handlers)
    handlers_.erase(handlers_.begin() + max_running_handlers / 2);
  handlers_.push_back(std::move(entered));
}

kept_fault fault_keeper::capture(const signal_delivered& signal, const registers& struck,
                                 record_store& records) {
  const sequence_range held = records.held();
  const auto known = survived_->find(kind_of(signal));
  const std::uint64_t earlier_times = known == survived_->end() ? 0 : known->second;
  const bool in_full =
      earlier_times == 0 ||
      held.total - last_kept_in_full_ >
          branches_per_copied_record * std::max(held.size(), 16 * brief_fault_records);

  saved_stack stack{stack_occasion::fault, held.total, struck, true, thread_.task.is_32_bit()};
  if (in_full) {
    save_stack_words(thread_, stack);
    last_kept_in_full_ = held.total;
  }
  handled_fault fault{.thread = thread_.info.id,
                      .sequence = held.total,
                      .signal = signal,
                      .outcome = handler_outcome::running,
                      .earlier_times = earlier_times,
                      .stack = std::make_shared<const saved_stack>(std::move(stack))};
  if (!signal.crash) {
    fault.signal.crash = in_full ? capture_crash(thread_, struck)
                                 : std::make_shared<const crash_state>(crash_state{struck});
  }
  return {std::make_shared<const handled_fault>(std::move(fault)),
          copy_newest_records(records, in_full ? most_copied_records : brief_fault_records)};
}

// Of the faults that are over, only the latest stays. A crash handler may itself fault many times,
// so of those whose handlers are running, the outermost stay.
void fault_keeper::make_room() {
  if (faults_.empty()) return;
  const auto latest = std::prev(faults_.end());
  faults_.erase(std::remove_if(faults_.begin(), latest,
                               [](const kept_fault& kept) {
                                 return kept.fault->outcome != handler_outcome::running;
                               }),
                latest);
  if (faults_.size() < max_kept_faults) return;
  const auto dropped = std::prev(faults_.end(), 2);
  note_survived(*dropped->fault);
  for (running_handler& handler : handlers_)
    if (handler.fault == dropped->fault) handler.fault = nullptr;
  faults_.erase(dropped);
}

// It is the innermost handler, unless that has left by longjmp for one further out.
void fault_keeper::handler_returned(sequence_number sequence, std::uint64_t to) {
  if (handlers_.empty()) return;
  const bool resumes =
      std::ranges::find(handlers_, to, &running_handler::struck_pc) != handlers_.end();
  while (resumes && handlers_.back().struck_pc != to) end_handler(handler_outcome::abandoned);
  end_handler(resumes ? handler_outcome::returned : handler_outcome::redirected, sequence, to);
}

void fault_keeper::end_handler(handler_outcome outcome, sequence_number sequence,
                               std::uint64_t to) {
  const std::shared_ptr<const handled_fault> fault = std::move(handlers_.back().fault);
  handlers_.pop_back();
  if (!fault) return;
  note_survived(*fault);
  handled_fault ended = *fault;
  ended.outcome = outcome;
  ended.returned_at = sequence;
  ended.returned_to = to;
  replace(fault, std::move(ended));
}

void fault_keeper::lend_stack(const saved_stack& later) {
  constexpr std::uint64_t signal_frame_bytes = 512;
  for (running_handler& handler : handlers_) {
    if (!handler.fault || !handler.fault->stack->words.empty()) continue;
    const bool frame_is_there = std::ranges::any_of(later.words, [&](const stack_word& word) {
      return word.address - handler.signal_frame < signal_frame_bytes &&
             word.value == handler.struck_pc;
    });
    if (!frame_is_there || stack_pointer(later.regs) > handler.signal_frame) continue;
    saved_stack stack = *handler.fault->stack;
    stack.words = later.words;
    handled_fault completed = *handler.fault;
    completed.signal.crash = capture_crash(thread_, stack.regs);
    completed.stack = std::make_shared<const saved_stack>(std::move(stack));
    replace(std::shared_ptr(handler.fault), std::move(completed));
  }
}

// What the caller has been given never changes, so a change makes a new object.
void fault_keeper::replace(const std::shared_ptr<const handled_fault>& old, handled_fault changed) {
  const auto replacement = std::make_shared<const handled_fault>(std::move(changed));
  for (kept_fault& kept : faults_)
    if (kept.fault == old) kept.fault = replacement;
  for (running_handler& handler : handlers_)
    if (handler.fault == old) handler.fault = replacement;
}

void fault_keeper::note_survived(const handled_fault& fault) {
  if (survived_->size() == max_fault_kinds) survived_->clear();
  ++(*survived_)[kind_of(fault.signal)];
}

}  // namespace bts
