// SPDX-License-Identifier: MIT
#pragma once

#include <linux/filter.h>

#include <memory>
#include <vector>

#include "process/system_call.hpp"

namespace bts {

// What a thread's seccomp filters would make of a system call that we inject.
//
// Filters that the thread has in common with the tracer (a container's) are taken to allow our
// calls, since the tracer makes the same ones. Others are known only if we saw them installed.
class call_policy {
 public:
  call_policy() = default;
  // For a thread that has just been launched or attached to.
  static call_policy inspect(pid_t tid);

  // Takes account of a call that is about to run. True if it restricts the thread.
  bool note(const system_call& call, const process_memory& memory);

  [[nodiscard]] bool allows(const system_call& call) const;
  // Whether a filter that we know kills for this call, or might for some call of this number.
  [[nodiscard]] bool kills(const system_call& call) const;
  [[nodiscard]] bool may_kill(long number) const;
  // Whether the verdict may depend on the address that a call is made from.
  [[nodiscard]] bool looks_at_address() const { return looks_at_address_; }

 private:
  using program = std::vector<sock_filter>;
  bool add_filter(std::uint64_t address, const process_memory& memory);

  std::vector<std::shared_ptr<const program>> filters_;
  bool unknown_ = false;
  bool looks_at_address_ = false;
};

// Whether the call puts its filter on every thread of the process.
bool filters_all_threads(const system_call& call);

}  // namespace bts
