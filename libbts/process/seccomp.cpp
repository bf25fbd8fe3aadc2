// SPDX-License-Identifier: MIT
#include "process/seccomp.hpp"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "support/proc_files.hpp"

namespace bts {
namespace {

std::optional<std::uint32_t> arithmetic(unsigned operation, std::uint32_t a, std::uint32_t b) {
  switch (operation) {
    case BPF_ADD:
      return a + b;
    case BPF_SUB:
      return a - b;
    case BPF_MUL:
      return a * b;
    case BPF_DIV:
      return b == 0 ? std::nullopt : std::optional(a / b);
    case BPF_AND:
      return a & b;
    case BPF_OR:
      return a | b;
    case BPF_XOR:
      return a ^ b;
    case BPF_LSH:
      return a << (b & 31);
    case BPF_RSH:
      return a >> (b & 31);
    case BPF_NEG:
      return -a;
    default:
      return std::nullopt;
  }
}

std::uint32_t jump_distance(const sock_filter& step, std::uint32_t a, std::uint32_t b) {
  const unsigned test = BPF_OP(step.code);
  if (test == BPF_JA) return step.k;
  const bool holds = (test == BPF_JEQ && a == b) || (test == BPF_JGT && a > b) ||
                     (test == BPF_JGE && a >= b) || (test == BPF_JSET && (a & b) != 0);
  return holds ? step.jt : step.jf;
}

// The number and the architecture.
constexpr std::size_t bytes_before_address = offsetof(seccomp_data, instruction_pointer);

// Runs classic BPF as seccomp does, and returns the action. A program kills if the kernel would
// reject it, or if it reads beyond the first `known` bytes of the data.
std::uint32_t evaluate(const std::vector<sock_filter>& program, const system_call& call,
                       std::size_t known = sizeof(seccomp_data)) {
  seccomp_data data{static_cast<int>(call.number), seccomp_architecture, call.address, {}};
  std::copy(call.arguments.begin(), call.arguments.end(), data.args);
  std::uint32_t a = 0;
  std::uint32_t x = 0;
  std::array<std::uint32_t, BPF_MEMWORDS> scratch{};
  for (std::size_t at = 0; at < program.size(); ++at) {
    const sock_filter& step = program[at];
    const std::uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
    switch (BPF_CLASS(step.code)) {
      case BPF_LD:
      case BPF_LDX: {
        std::uint32_t value = step.k;
        if (BPF_MODE(step.code) == BPF_MEM) value = scratch[step.k % BPF_MEMWORDS];
        if (BPF_MODE(step.code) == BPF_LEN) value = sizeof data;
        if (BPF_MODE(step.code) == BPF_ABS) {
          if (step.k > known - sizeof value) return SECCOMP_RET_KILL;
          std::memcpy(&value, reinterpret_cast<const char*>(&data) + step.k, sizeof value);
        }
        (BPF_CLASS(step.code) == BPF_LD ? a : x) = value;
        break;
      }
      case BPF_ST:
      case BPF_STX:
        scratch[step.k % BPF_MEMWORDS] = BPF_CLASS(step.code) == BPF_ST ? a : x;
        break;
      case BPF_ALU: {
        const auto value = arithmetic(BPF_OP(step.code), a, operand);
        if (!value) return SECCOMP_RET_KILL;
        a = *value;
        break;
      }
      case BPF_JMP:
        at += jump_distance(step, a, operand);
        break;
      case BPF_RET:
        return (BPF_RVAL(step.code) == BPF_A ? a : step.k) & SECCOMP_RET_ACTION_FULL;
      default:
        a = x = BPF_MISCOP(step.code) == BPF_TAX ? a : x;
    }
  }
  return SECCOMP_RET_KILL;
}

// From Linux 6.4.
constexpr int set_dispatch_request = 0x4210;
constexpr int get_dispatch_request = 0x4211;

bool lets_through(std::uint32_t action) {
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

bool is_fatal(std::uint32_t action) {
  return action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_KILL_PROCESS;
}

bool loads_address(const sock_filter& step) {
  return step.code == (BPF_LD | BPF_W | BPF_ABS) &&
         step.k / 8 == offsetof(seccomp_data, instruction_pointer) / 8;
}

}  // namespace

result<dispatch_settings> read_dispatch(const tracee& thread) {
  dispatch_settings settings;
  BTS_TRY(thread.request(get_dispatch_request, sizeof settings, &settings,
                         "read the syscall user dispatch of"));
  return settings;
}

result<void> write_dispatch(const tracee& thread, dispatch_settings settings) {
  // "Only within a range", of Linux 6.17, is read as "all but a range" that wraps around.
  constexpr std::uint64_t only_within = 2;
  if (settings.offset + settings.length < settings.offset) {
    settings = {only_within, settings.selector, settings.offset + settings.length,
                -settings.length};
  }
  BTS_TRY(thread.request(set_dispatch_request, sizeof settings, &settings,
                         "change the syscall user dispatch of"));
  return {};
}

syscall_policy syscall_policy::inspect(const tracee& thread) {
  syscall_policy policy;
  const auto dispatch = read_dispatch(thread);
  policy.dispatches_ = dispatch && dispatch->mode != PR_SYS_DISPATCH_OFF;
  const proc_status theirs(thread.tid());
  if (theirs.number("Seccomp") == SECCOMP_MODE_DISABLED || policy.read_filters(thread))
    return policy;
  const proc_status ours(gettid());
  const bool differs = theirs.number("Seccomp") != ours.number("Seccomp") ||
                       theirs.number("Seccomp_filters") != ours.number("Seccomp_filters");
  policy.filters_ = {.has_unknown = differs, .look_at_address = differs};
  return policy;
}

// The kernel shows them only to a tracer that has CAP_SYS_ADMIN and no filter of its own.
bool syscall_policy::read_filters(const tracee& thread) {
  for (std::uint64_t index = 0;; ++index) {
    program filter(BPF_MAXINSNS);
    const auto length =
        thread.request(PTRACE_SECCOMP_GET_FILTER, index, filter.data(), "read a filter of");
    if (!length) return index > 0 && length.error().system_errno == ENOENT;
    if (*length == 0) return false;
    add_filter({filter.begin(), filter.begin() + *length});
  }
}

bool syscall_policy::note(const system_call& call, const process_memory& memory) {
  const auto& argument = call.arguments;
  const bool by_prctl = call.number == SYS_prctl && argument[0] == PR_SET_SECCOMP;
  const bool by_seccomp = call.number == SYS_seccomp;
  if ((by_prctl && argument[1] == SECCOMP_MODE_FILTER) ||
      (by_seccomp && argument[0] == SECCOMP_SET_MODE_FILTER)) {
    return copy_filter(argument[2], memory);
  }
  if (call.number == SYS_prctl && argument[0] == PR_SET_SYSCALL_USER_DISPATCH) {
    dispatches_ = argument[1] != PR_SYS_DISPATCH_OFF;
  }
  const bool strict = (by_prctl && argument[1] == SECCOMP_MODE_STRICT) ||
                      (by_seccomp && argument[0] == SECCOMP_SET_MODE_STRICT && argument[1] == 0);
  filters_.has_unknown |= strict;
  return strict;
}

bool syscall_policy::copy_filter(std::uint64_t address, const process_memory& memory) {
  const auto header = memory.read_value<sock_fprog>(address);
  if (!header || header->len == 0 || header->len > BPF_MAXINSNS) return false;
  program filter(header->len);
  const std::span raw(reinterpret_cast<std::uint8_t*>(filter.data()),
                      filter.size() * sizeof(sock_filter));
  if (memory.read(reinterpret_cast<std::uint64_t>(header->filter), raw).size() != raw.size()) {
    return false;
  }
  add_filter(std::move(filter));
  return true;
}

void syscall_policy::add_filter(program filter) {
  filters_.look_at_address |= std::ranges::any_of(filter, loads_address);
  filters_.known.push_back(std::make_shared<const program>(std::move(filter)));
}

bool syscall_policy::allows(const system_call& call) const {
  return !filters_.has_unknown && std::ranges::all_of(filters_.known, [&](const auto& filter) {
    return lets_through(evaluate(*filter, call));
  });
}

bool syscall_policy::allows_any(long number) const {
  return !filters_.has_unknown && std::ranges::all_of(filters_.known, [&](const auto& filter) {
    return lets_through(evaluate(*filter, {number}, bytes_before_address));
  });
}

bool syscall_policy::kills(const system_call& call) const {
  return std::ranges::any_of(filters_.known,
                             [&](const auto& filter) { return is_fatal(evaluate(*filter, call)); });
}

bool syscall_policy::may_kill(long number) const {
  return std::ranges::any_of(filters_.known, [&](const auto& filter) {
    return is_fatal(evaluate(*filter, {number}, bytes_before_address));
  });
}

bool filters_all_threads(const system_call& call) {
  return call.number == SYS_seccomp && (call.arguments[1] & SECCOMP_FILTER_FLAG_TSYNC);
}

}  // namespace bts
