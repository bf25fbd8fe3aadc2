// SPDX-License-Identifier: MIT
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <ranges>
#include <set>

#include <fmt/core.h>

#include <bts/evidence.hpp>
#include <bts/process_image.hpp>
#include <bts/timeline.hpp>

#include "analysis/core_file.hpp"
#include "analysis/final_code.hpp"
#include "support/errors.hpp"
#include "x86/registers.hpp"

namespace bts {

struct known_thread : final_thread {
  std::map<std::uint64_t, bytes> stack;  // Pieces that don't overlap, by address.
  bool outlived_the_others = false;      // Or ended together with them.
};

namespace {

template <typename Event>
const Event* last_event_of(std::span<const event> events) {
  for (const event& happened : events | std::views::reverse)
    if (const auto* found = std::get_if<Event>(&happened.what)) return found;
  return nullptr;
}

const signal_delivered* killing_signal(std::span<const event> events) {
  const auto* signal = last_event_of<signal_delivered>(events);
  return signal != nullptr && signal->handler == 0 ? signal : nullptr;
}

bool is_crash_signal(int number) {
  constexpr int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
  return std::ranges::count(crashes, number) != 0;
}

// Only of a fault does a trace have all that there is to say. Of other signals it lacks the sender.
std::optional<siginfo_t> signal_info_of_fault(const signal_delivered& signal) {
  if (signal.code <= 0 || !is_crash_signal(signal.number) || signal.number == SIGSYS)
    return std::nullopt;
  siginfo_t info{};
  info.si_signo = signal.number;
  info.si_code = signal.code;
  info.si_addr = reinterpret_cast<void*>(signal.fault_address);
  return info;
}

// Where the last branch or event took the thread.
std::uint64_t last_address_reached(const timeline& whole) {
  for (const timeline::item& item : whole | std::views::reverse) {
    if (item.happened == nullptr) {
      if (item.entry.is_branch()) return item.entry.to();
      continue;
    }
    const auto destination = [](const auto& what) -> std::uint64_t {
      if constexpr (requires { what.handler; })
        return what.handler != 0 ? what.handler : what.pc;
      else if constexpr (requires { what.to; })
        return what.to;
      else if constexpr (requires { what.pc; })
        return what.pc;
      else
        return 0;
    };
    if (const std::uint64_t address = std::visit(destination, item.happened->what)) return address;
  }
  return 0;
}

void take_registers(known_thread& state, const registers& regs, bool has_all) {
  state.pc = program_counter(regs);
  state.stack_pointer = stack_pointer(regs);
  if (has_all) state.regs = regs;
}

void take_stack_words(known_thread& state, const saved_stack& saved) {
  const std::size_t size = saved.is_32_bit ? 4 : 8;
  // The crash's own copy of the top of the stack is whole, and so is better.
  const std::uint64_t copied_until =
      state.stack.empty() ? 0 : state.stack.begin()->first + state.stack.begin()->second.size();
  for (const stack_word& word : saved.words) {
    if (word.address < copied_until) continue;
    bytes& piece = state.stack[word.address] = bytes(size);
    std::memcpy(piece.data(), &word.value, size);
  }
}

known_thread state_at_end(const trace& source, const thread_info& thread) {
  const timeline whole(source, thread.id);
  const auto* executed = last_event_of<program_executed>(whole.events());
  const auto* ended = last_event_of<thread_ended>(whole.events());
  const auto* signal = killing_signal(whole.events());

  known_thread state;
  state.thread = thread;
  state.is_32_bit = executed != nullptr ? executed->is_32_bit : thread.is_32_bit;
  state.outlived_the_others = ended == nullptr || ended->detached || ended->ended_process ||
                              WIFSIGNALED(ended->wait_status);
  state.pc = last_address_reached(whole);
  if (signal != nullptr) {
    state.fatal_signal = signal->number;
    state.signal_info = signal_info_of_fault(*signal);
  }
  if (signal != nullptr && signal->crash) {
    take_registers(state, signal->crash->regs, true);
    state.stack[state.stack_pointer.value_or(0)] = signal->crash->stack;
  }
  // A stack from an earlier snapshot says nothing of the end.
  const auto saved = last_stack(source, thread.id);
  if (saved && saved->sequence >= whole.range().total &&
      (ended == nullptr || saved->occasion != stack_occasion::snapshot)) {
    if (!state.regs) take_registers(state, saved->regs, saved->has_all_registers);
    take_stack_words(state, *saved);
  }
  return state;
}

// Each thread has the code events of its own lifetime, so the one that lived last knows the end.
const known_thread& last_witness(const std::deque<known_thread>& threads) {
  return *std::ranges::max_element(threads, {}, [](const known_thread& each) {
    return std::tuple(each.fatal_signal != 0, each.outlived_the_others,
                      each.thread.tid == each.thread.pid, each.thread.id);
  });
}

// The stack holds addresses and guard values that differ from run to run.
result<void> check_core(const core_file& core, const known_thread& witness,
                        const std::string& path) {
  const auto refuse = [&](const std::string& why) {
    return make_error(error_code::invalid_argument,
                      fmt::format("{} is not the core dump of the traced run: {}", path, why));
  };
  const core_thread& struck = core.threads().front();
  if (witness.fatal_signal == 0)
    return refuse(fmt::format("no signal ends process {} in the trace", witness.thread.pid));
  if (struck.tid != witness.thread.tid || struck.signal != witness.fatal_signal)
    return refuse(fmt::format(
        "it is of signal {} in thread {}, and the trace ends with signal {} in thread {}",
        struck.signal, struck.tid, witness.fatal_signal, witness.thread.tid));
  if (program_counter(struck.regs) != witness.pc ||
      stack_pointer(struck.regs) != witness.stack_pointer)
    return refuse("the registers differ");
  for (const auto& [address, traced] : witness.stack) {
    const auto found = core.memory_at(address);
    const std::size_t size = std::min(found.size(), traced.size());
    if (!std::ranges::equal(found.first(size), std::span(traced).first(size)))
      return refuse("the stacks differ");
  }
  return {};
}

std::span<const std::uint8_t> stack_at(const known_thread& state, std::uint64_t address) {
  auto piece = state.stack.upper_bound(address);
  if (piece == state.stack.begin()) return {};
  const auto& [start, contents] = *--piece;
  if (address - start >= contents.size()) return {};
  return std::span(contents).subspan(address - start);
}

}  // namespace

class process_image::implementation {
 public:
  std::deque<known_thread> states;  // By id.
  std::vector<const final_thread*> listed;
  std::optional<core_file> core;
  std::optional<final_code> code;

  // Leaves out the threads of earlier programs, which never saw this one's entry point.
  void list_threads(const trace& source, const known_thread& witness) {
    const std::uint64_t entry = code->images().front()->entry_point;
    std::set<pid_t> taken;
    for (const known_thread& state : states | std::views::reverse) {
      const thread_id id = state.thread.id;
      if (code->holds(id, source.records(id).range().total, entry, entry + 1) || &state == &witness)
        if (taken.insert(state.thread.tid).second) listed.push_back(&state);
    }
    std::ranges::reverse(listed);
  }

  void take_threads_of_core() {
    std::map<pid_t, known_thread*> by_tid;
    for (known_thread& state : states) by_tid[state.thread.tid] = &state;
    for (const core_thread& dumped : core->threads()) {
      const auto found = by_tid.find(dumped.tid);
      if (found == by_tid.end()) continue;
      known_thread& state = *found->second;
      state.is_in_core = true;
      // A thread that was killed within translated code has the program's registers in the trace
      // only.
      if (program_counter(dumped.regs) == state.pc) take_registers(state, dumped.regs, true);
      state.vector_state = dumped.vector_state;
      if (dumped.signal_info) state.signal_info = dumped.signal_info;
    }
  }
};

result<process_image> process_image::create(resolver& code, pid_t pid,
                                            const std::string& core_path) {
  auto state = std::make_unique<implementation>();
  for (const thread_info& thread : code.source().threads())
    if (thread.pid == pid) state->states.push_back(state_at_end(code.source(), thread));
  if (state->states.empty())
    return make_error(error_code::not_found, fmt::format("the trace has no process {}", pid));

  const known_thread& witness = last_witness(state->states);
  if (!core_path.empty()) {
    state->core = BTS_TRY(core_file::open(core_path));
    BTS_TRY(check_core(*state->core, witness, core_path));
    state->take_threads_of_core();
  }
  const auto images =
      state->code
          .emplace(code.internals(), witness.thread.id, state->core ? &*state->core : nullptr)
          .images();
  if (images.empty() || images.front()->role != image_role::program)
    return make_error(error_code::not_found,
                      fmt::format("the program that process {} ran can't be found", pid));
  state->list_threads(code.source(), witness);
  return process_image(std::move(state));
}

process_image::process_image(std::unique_ptr<implementation> state) : state_(std::move(state)) {}
process_image::process_image(process_image&&) noexcept = default;
process_image& process_image::operator=(process_image&&) noexcept = default;
process_image::~process_image() = default;

std::span<const loaded_image* const> process_image::images() const {
  return state_->code->images();
}

std::span<const final_thread* const> process_image::threads() const {
  return state_->listed;
}

// The stack of a thread that ended early may have been given to another since, so each thread sees
// only its own.
std::size_t process_image::read_memory(thread_id viewer, std::uint64_t address,
                                       std::span<std::uint8_t> out) const {
  const auto thread = std::ranges::lower_bound(
      state_->states, viewer, {}, [](const known_thread& each) { return each.thread.id; });
  if (thread == state_->states.end() || thread->thread.id != viewer) return 0;
  std::size_t done = 0;
  while (done < out.size()) {
    const std::uint64_t next = address + done;
    auto found = thread->is_in_core ? state_->core->memory_at(next) : stack_at(*thread, next);
    if (found.empty()) found = state_->code->code_at(next);
    if (found.empty()) found = state_->code->constants_at(next);
    if (found.empty()) break;
    found = found.first(std::min(found.size(), out.size() - done));
    std::ranges::copy(found, &out[done]);
    done += found.size();
  }
  return done;
}

bool process_image::holds_code(thread_id thread, sequence_number sequence, std::uint64_t first,
                               std::uint64_t last) const {
  return state_->code->holds(thread, sequence, first, last);
}

pid_t process_to_debug(const trace& source, pid_t first) {
  pid_t chosen = first;
  for (const thread_info& thread : source.threads()) {
    const auto* signal = killing_signal(source.events(thread.id));
    if (signal == nullptr || !is_crash_signal(signal->number)) continue;
    if (thread.pid == first) return first;
    chosen = thread.pid;
  }
  return chosen;
}

}  // namespace bts
