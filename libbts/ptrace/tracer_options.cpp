// SPDX-License-Identifier: MIT
#include "ptrace/tracer_options.hpp"

#include <sys/mman.h>

#include <atomic>

#include "process/tracee.hpp"
#include "support/proc_files.hpp"

namespace bts::emulation {
namespace {

using options_entry = std::atomic<std::uint32_t>;

constexpr long old_set_options = 21;  // The same request, by its number before Linux 2.6.
constexpr std::uint32_t is_known = 1U << 31;
constexpr std::size_t most_thread_ids = 1 << 22;  // The kernel's PID_MAX_LIMIT.

// An entry for each thread id. Only the pages that are used take memory.
std::atomic<options_entry*> options_table = nullptr;

std::uint32_t entry_of(std::uint64_t tid) {
  const options_entry* table = options_table;
  return table != nullptr && tid < most_thread_ids ? table[tid].load() : 0;
}

void set_entry(std::uint64_t tid, std::uint32_t value) {
  if (tid >= most_thread_ids || value == entry_of(tid)) return;
  if (options_table == nullptr) {
    constexpr std::size_t size = most_thread_ids * sizeof(options_entry);
    void* made = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (made == MAP_FAILED) return;
    madvise(made, size, MADV_WIPEONFORK);
    options_entry* none = nullptr;
    if (!options_table.compare_exchange_strong(none, static_cast<options_entry*>(made))) {
      munmap(made, size);
    }
  }
  options_table.load()[tid] = value;
}

}  // namespace

void note_options_set_by(const ptrace_call& call) {
  switch (call.request) {
    case old_set_options:
    case PTRACE_SETOPTIONS:
    case PTRACE_SEIZE:
      return set_entry(call.tid, static_cast<std::uint32_t>(call.data) | is_known);
    case PTRACE_ATTACH:
      return set_entry(call.tid, is_known);
    case PTRACE_DETACH:
      return set_entry(call.tid, 0);
    default:
      return;
  }
}

void note_options_passed_on(pid_t tid, int wait_status) {
  if (WIFCONTINUED(wait_status)) return;
  const stop_kind kind = classify(wait_status);
  if (kind == stop_kind::gone) return set_entry(tid, 0);
  if (kind != stop_kind::new_task && kind != stop_kind::exec) return;
  unsigned long other = 0;
  if (kernel_ptrace({PTRACE_GETEVENTMSG, tid, 0, as_word(&other)}) < 0) return;
  if (kind == stop_kind::new_task) {
    if (entry_of(other) == 0) set_entry(other, entry_of(tid));
  } else {
    note_renumbered(static_cast<pid_t>(other), tid);
  }
}

void note_renumbered(pid_t former, pid_t tid) {
  const std::uint32_t options = entry_of(former);
  if (options == 0) return;
  set_entry(former, 0);
  set_entry(tid, options);
}

// A new thread or process can stop before its creator has reported it.
std::uint32_t tracer_options(pid_t tid) {
  if (entry_of(tid) == 0) {
    const proc_status status(tid);
    const auto pid = static_cast<pid_t>(status.number("Tgid"));
    std::uint32_t inherited = 0;
    const auto creator = pid != tid ? pid : static_cast<pid_t>(status.number("PPid"));
    for (const pid_t member : numbered_entries(proc_path(creator, "task"))) {
      if (inherited == 0) inherited = entry_of(member);
    }
    set_entry(tid, inherited | is_known);
  }
  return entry_of(tid) & ~is_known;
}

}  // namespace bts::emulation
