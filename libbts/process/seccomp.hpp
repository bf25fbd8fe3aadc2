// SPDX-License-Identifier: MIT
#pragma once

#include <linux/filter.h>

#include <memory>
#include <vector>

#include "process/memory.hpp"
#include "x86/system_call.hpp"

namespace bts {

// Syscall user dispatch, as PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG of Linux 6.4 describes it.
struct dispatch_settings {
  std::uint64_t mode = 0;  // 0 if it is off.
  std::uint64_t selector = 0;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

result<dispatch_settings> read_dispatch(const tracee& thread);
result<void> write_dispatch(const tracee& thread, dispatch_settings settings);

// What the kernel would make of a system call that the tracer has a thread make, or moves to
// another address: its seccomp filters may forbid the call, and syscall user dispatch may turn it
// into a signal.
//
// A filter is known if we saw it installed, or have the privilege to read it. Failing that, filters
// that the thread has in common with the tracer (a container's) are taken to allow our calls, since
// the tracer makes the same ones. Any other is taken to forbid them all.
class syscall_policy {
 public:
  syscall_policy() = default;
  // For a thread that has just been launched or attached to.
  static syscall_policy inspect(const tracee& thread);

  // Takes account of a call that is about to run. True if it adds a filter.
  bool note(const system_call& call, const process_memory& memory);
  // Dispatch is for one thread and one program. Filters pass to children and outlast exec.
  void set_dispatching(bool on) { dispatches_ = on; }
  void take_filters_of(const syscall_policy& other) { filters_ = other.filters_; }

  [[nodiscard]] bool allows(const system_call& call) const;
  // Whether the filters allow every call of this number, whatever its arguments and address.
  [[nodiscard]] bool allows_any(long number) const;
  // Whether a filter that we know kills for this call, or might for some call of this number.
  [[nodiscard]] bool kills(const system_call& call) const;
  [[nodiscard]] bool may_kill(long number) const;
  [[nodiscard]] bool dispatches() const { return dispatches_; }
  // Whether a call may fare differently if it is made from another address.
  [[nodiscard]] bool looks_at_address() const { return dispatches_ || filters_.look_at_address; }

 private:
  using program = std::vector<sock_filter>;

  struct filter_set {
    std::vector<std::shared_ptr<const program>> known;
    bool has_unknown = false;
    bool look_at_address = false;
  };

  void add_filter(program filter);
  bool copy_filter(std::uint64_t address, const process_memory& memory);
  bool read_filters(const tracee& thread);

  filter_set filters_;
  bool dispatches_ = false;
};

// Whether the call puts its filter on every thread of the process.
bool filters_all_threads(const system_call& call);

}  // namespace bts
