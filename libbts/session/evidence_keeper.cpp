// SPDX-License-Identifier: MIT
#include "session/evidence_keeper.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

#include "session/stack_saver.hpp"
#include "session/wait_saver.hpp"
#include "sources/time/thread_clock.hpp"
#include "support/proc_files.hpp"
#include "x86/stack_frames.hpp"

namespace bts {
namespace {

constexpr std::size_t max_command_bytes = 16 << 10;
constexpr std::size_t max_failed_calls = 16;
// A thread keeps at least this much of its output, and up to twice as much.
constexpr std::size_t kept_output_bytes = 32 << 10;
// A build or a script ends thousands of processes, few of which anyone will ask about.
constexpr std::size_t output_bytes_of_successful_child = 2 << 10;

// What a piece counts for: with this, a thread that writes single bytes is bounded too.
std::size_t weight_of(const output_piece& piece) {
  return piece.text.size() + 32;
}

void read_command(pid_t tid, process_description& process) {
  const auto text = read_whole_file(proc_path(tid, "cmdline"));
  if (!text) return;
  process.command_is_cut = text->size() > max_command_bytes;
  std::istringstream arguments(text->substr(0, max_command_bytes));
  for (std::string argument; std::getline(arguments, argument, '\0');)
    process.command.push_back(std::move(argument));
}

// Where a chain of parents has grown too long, it starts anew from `parent`.
std::shared_ptr<const process_description> as_parent(
    const std::shared_ptr<const process_description>& parent) {
  std::size_t ancestors = 0;
  for (const auto* each = parent.get(); each; each = each->parent.get()) ++ancestors;
  if (ancestors <= max_ancestors) return parent;
  auto orphan = std::make_shared<process_description>(*parent);
  orphan->parent = nullptr;
  return orphan;
}

}  // namespace

void evidence_keeper::take_times_from(thread_clock& clock) {
  clock_ = &clock;
  kept_.times = [&clock] { return clock.times(); };
  kept_.streams_times = clock.streams();
}

void evidence_keeper::keep_times_of_faults() {
  std::vector<sequence_range> ranges;
  ranges.reserve(kept_.faults.size());
  for (const kept_fault& kept : kept_.faults) ranges.push_back(kept.records.range());
  clock_->keep_also(std::move(ranges));
}

void evidence_keeper::thread_began(const evidence_keeper* creator) {
  if (!creator) {
    const auto parent_pid = static_cast<pid_t>(proc_status(thread_.task.tid()).number("PPid"));
    return describe_process(parent_pid, nullptr);
  }
  faults_.share_experience_of(creator->faults_);
  const auto& origin = creator->kept_.process;
  kept_.process = origin;
  if (origin->pid == thread_.info.pid) return;
  kept_.process = std::make_shared<const process_description>(process_description{
      thread_.info.pid, origin->command, origin->command_is_cut, origin->pid, as_parent(origin)});
}

void evidence_keeper::describe_process(pid_t parent_pid,
                                       std::shared_ptr<const process_description> parent) {
  process_description process{
      .pid = thread_.info.pid, .parent_pid = parent_pid, .parent = std::move(parent)};
  read_command(thread_.task.tid(), process);
  kept_.process = std::make_shared<const process_description>(std::move(process));
}

void evidence_keeper::note_event(const event& happened, record_store& records) {
  if (const auto* signal = std::get_if<signal_delivered>(&happened.what)) {
    is_struck_dead_ = signal->handler == 0;
    if (!is_struck_dead_) faults_.handler_entered(*signal, struck_, records);
    keep_times_of_faults();
  } else if (const auto* returned = std::get_if<signal_returned>(&happened.what)) {
    faults_.handler_returned(happened.sequence, returned->to);
  } else if (std::holds_alternative<program_executed>(happened.what)) {
    faults_.program_replaced();
    kept_.announcement = {};
    describe_process(kept_.process->parent_pid, kept_.process->parent);
  } else if (const auto* ended = std::get_if<thread_ended>(&happened.what)) {
    if (!ended->detached && ended->wait_status == 0 && kept_.process->parent)
      trim_output(output_bytes_of_successful_child);
  }
}

saved_stack evidence_keeper::present_stack(stack_occasion occasion, record_store& records) const {
  saved_stack stack{occasion, records.held().total, thread_.task.regs(), true,
                    thread_.task.is_32_bit()};
  save_stack_words(thread_, stack);
  save_wait(thread_, stack);
  return stack;
}

void evidence_keeper::save_stack(stack_occasion occasion, record_store& records) {
  keep(present_stack(occasion, records));
}

// A server may survive panics all day. So what is copied after the first is a small share of the
// records since the last.
void evidence_keeper::keep_announcement(record_store& records) {
  constexpr std::uint64_t fewest_records = 4096, records_per_copied_record = 16;
  std::uint64_t count = most_copied_records;
  if (const auto& last = kept_.announcement.stack)
    count = std::clamp((records.held().total - last->sequence) / records_per_copied_record,
                       fewest_records, count);
  kept_.announcement = {
      std::make_shared<const saved_stack>(present_stack(stack_occasion::snapshot, records)),
      copy_newest_records(records, count)};
}

// Stopping the thread would give all its registers, but would also cut some system calls short.
bool evidence_keeper::save_stack_if_asleep(recorder& records) {
  const pid_t tid = thread_.task.tid();
  const std::optional<blocked_state> blocked = find_blocked_state(tid);
  if (!blocked || !blocked->is_in_call || scheduler_state(tid) == 't') return false;
  const std::uint64_t pc = records.address_after_call(blocked->pc);
  saved_stack stack{stack_occasion::snapshot, records.held().total,
                    registers_of_sleeper(pc, blocked->stack_pointer, thread_.task.regs()), false,
                    thread_.task.is_32_bit()};
  save_stack_words(thread_, stack);
  save_wait(thread_, *blocked, stack);
  const bool has_slept_on =
      find_blocked_state(tid) == blocked && records.held().total == stack.sequence;
  if (has_slept_on) keep(std::move(stack));
  return has_slept_on;
}

void evidence_keeper::keep(saved_stack stack) {
  faults_.lend_stack(stack);
  kept_.stack = std::make_shared<const saved_stack>(std::move(stack));
}

void evidence_keeper::note_syscall(const finished_syscall& call) {
  if (!is_failure(call.result)) return note_output(call);
  // A 32-bit thread is stopped at each call, and `call` has its number translated.
  const bool is_32_bit = thread_.task.is_32_bit();
  const auto number =
      static_cast<int>(is_32_bit ? own_call_number(thread_.task.regs()) : call.number);
  if (number < 0) return;  // 64-bit code has made a 32-bit call.
  note_failure({call.sequence, number, is_32_bit, static_cast<int>(-call.result)});
}

void evidence_keeper::note_failure(const failed_call& call) {
  auto& calls = kept_.failed_calls;
  auto added = std::make_shared<failed_call>(call);
  if (!calls.empty() && calls.back()->number == call.number &&
      calls.back()->is_32_bit == call.is_32_bit &&
      calls.back()->error_number == call.error_number) {
    added->times += calls.back()->times;
    calls.pop_back();
  }
  if (calls.size() == max_failed_calls) calls.erase(calls.begin());
  calls.push_back(std::move(added));
}

void evidence_keeper::note_output(const finished_syscall& call) {
  if (!output_.is_wanted || call.output.empty()) return;
  kept_.output.push_back(
      std::make_shared<const output_piece>(output_piece{thread_.info.id,
                                                        call.sequence,
                                                        output_.pieces_so_far++,
                                                        call.descriptor,
                                                        static_cast<std::uint64_t>(call.result),
                                                        {call.output.begin(), call.output.end()}}));
  output_bytes_ += weight_of(*kept_.output.back());
  if (output_bytes_ > 2 * kept_output_bytes) trim_output(kept_output_bytes);
}

// Drops the oldest pieces, for as long as `wanted_bytes` remain.
void evidence_keeper::trim_output(std::size_t wanted_bytes) {
  auto first = kept_.output.begin();
  for (; first != kept_.output.end() && output_bytes_ - weight_of(**first) >= wanted_bytes; ++first)
    output_bytes_ -= weight_of(**first);
  kept_.output.erase(kept_.output.begin(), first);
}

}  // namespace bts
