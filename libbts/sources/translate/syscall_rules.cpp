// SPDX-License-Identifier: MIT
#include "sources/translate/syscall_rules.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <span>

namespace bts::translate {
namespace {

bool opens_file(syscall_rule rule) {
  return rule == syscall_rule::open || rule == syscall_rule::open_at ||
         rule == syscall_rule::open_any;
}

}  // namespace

syscall_rule usual_rule(long number) {
  switch (number) {
    case SYS_write:
    case SYS_writev:
      return syscall_rule::write;
    case SYS_mmap:
      return syscall_rule::map;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      return syscall_rule::protect;
    case SYS_mremap:
      return syscall_rule::remap;
    case SYS_munmap:
    case SYS_madvise:
      return syscall_rule::touch_range;
    case SYS_open:
      return syscall_rule::open;
    case SYS_openat:
    case SYS_open_by_handle_at:
      return syscall_rule::open_at;
    case SYS_openat2:
    case SYS_creat:
    case SYS_pidfd_getfd:
      return syscall_rule::open_any;
    case SYS_rt_sigreturn:
      return syscall_rule::leave_handler;
    case SYS_rt_sigaction:
      return syscall_rule::set_action;
    case SYS_rt_sigprocmask:
      return syscall_rule::set_mask;
    case SYS_rseq:
    case SYS_membarrier:
      return syscall_rule::report;
    case SYS_arch_prctl:
      return syscall_rule::set_base;
    case SYS_ptrace:
      return syscall_rule::trace;
    case SYS_setrlimit:
      return syscall_rule::set_limit;
    case SYS_prlimit64:
      return syscall_rule::set_limit_of;
    case SYS_rt_sigpending:
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
    case SYS_pselect6:
    case SYS_io_pgetevents:
      return syscall_rule::use_mask;
    case SYS_ppoll:
      return syscall_rule::use_mask_in_fourth;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_io_uring_enter:
      return syscall_rule::use_mask_in_fifth;
    case SYS_shmat:
    case SYS_shmdt:
    case SYS_remap_file_pages:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
    case SYS_execve:
    case SYS_execveat:
    case SYS_prctl:
    case SYS_seccomp:
      return syscall_rule::stop;
    default:
      return number >= 0 && number < long{syscall_tables::known_calls} ? syscall_rule::pass
                                                                       : syscall_rule::stop;
  }
}

syscall_rules::syscall_rules(const arena& memory)
    : tables_(*reinterpret_cast<syscall_tables*>(memory.data(syscall_tables_start))) {
  for (long number = 0; number < long{syscall_tables::known_calls}; ++number) {
    tables_.rules[number] = static_cast<std::uint8_t>(usual_rule(number));
  }
  guard_range(memory.reserved_range());
}

void syscall_rules::obey(const syscall_policy& policy) {
  const bool can_look_at_files = policy.allows_any(SYS_fstat);
  for (long number = 0; number < long{syscall_tables::known_calls}; ++number) {
    const syscall_rule rule = usual_rule(number);
    if (policy.may_kill(number) || (opens_file(rule) && !can_look_at_files) ||
        ((rule == syscall_rule::set_mask || rule == syscall_rule::leave_handler) &&
         !policy.allows_any(number))) {
      __atomic_store_n(&tables_.rules[number], static_cast<std::uint8_t>(syscall_rule::stop),
                       __ATOMIC_RELAXED);
    }
  }
}

void syscall_rules::guard(address_range code, const file_identity& file) {
  guard_range(code);
  if (file.inode != 0) guard_inode(file.inode);
}

// The range joins an entry that it touches, or gets one of its own. Failing that, the nearest entry
// grows to cover it, and what lies between.
void syscall_rules::guard_range(address_range code) {
  const auto distance = [&](const address_range& entry) -> std::uint64_t {
    if (entry.empty()) return 1;  // No two ranges of pages are that near.
    const std::uint64_t gap_end = std::max(entry.start, code.start);
    return gap_end - std::min({entry.end, code.end, gap_end});
  };
  const std::span entries(tables_.ranges, tables_.range_count);
  const auto nearest = std::ranges::min_element(entries, {}, distance);
  if (entries.empty() ||
      (distance(*nearest) > 1 && entries.size() < syscall_tables::most_entries)) {
    tables_.ranges[entries.size()] = code;
    publish(tables_.range_count, entries.size() + 1);
    return;
  }
  publish(nearest->start, nearest->empty() ? code.start : std::min(nearest->start, code.start));
  publish(nearest->end, std::max(nearest->end, code.end));
}

void syscall_rules::guard_inode(std::uint64_t inode) {
  if (tables_.inode_count > syscall_tables::most_entries) return;
  const std::span known(tables_.inodes, tables_.inode_count);
  if (std::ranges::find(known, inode) != known.end()) return;
  if (known.size() < syscall_tables::most_entries) tables_.inodes[known.size()] = inode;
  publish(tables_.inode_count, known.size() + 1);
}

// The first entry is the arena's.
void syscall_rules::stop_guarding(address_range gone, const code_tracker& code) {
  for (address_range& entry : std::span(tables_.ranges, tables_.range_count).subspan(1)) {
    if (entry.overlaps(gone) && !code.overlaps(entry)) publish(entry.end, 0);
  }
}

syscall_rule rule_on_second_look(const system_call& call, const traced_thread& thread) {
  using enum syscall_rule;
  if (thread.policy.kills(call)) return stop;
  const syscall_rule rule = usual_rule(call.number);
  if (rule >= map && rule <= touch_range) {
    const auto touched = ranges_touched(call);
    const code_tracker& code = thread.space->code;
    if (code.overlaps(touched[0]) || code.overlaps(touched[1])) return stop;
    return may_add_code(call) ? report : pass;
  }
  return rule == pass || (opens_file(rule) && !may_open_for_writing(call)) ? pass : stop;
}

bool is_reported(const system_call& call) {
  return may_add_code(call) || usual_rule(call.number) == syscall_rule::report;
}

std::optional<std::uint64_t> address_space_limit_set_by(const system_call& call,
                                                        const traced_thread& thread) {
  std::span<const std::uint64_t> arguments = call.arguments;
  if (call.number == SYS_prlimit64) {
    const auto target = static_cast<pid_t>(arguments[0]);
    if (target != 0 && target != thread.info.pid) return std::nullopt;
    arguments = arguments.subspan(1);
  } else if (call.number != SYS_setrlimit) {
    return std::nullopt;
  }
  if (static_cast<int>(arguments[0]) != RLIMIT_AS) return std::nullopt;
  return thread.space->memory.read_value<std::uint64_t>(arguments[1]);
}

}  // namespace bts::translate
