// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string>

#include <fmt/core.h>

#include "gdb/inferior.hpp"

namespace bts::gdb {

// The payload that answers a request; nothing if the answer comes later, or never.
using reply = result<std::optional<std::string>>;

// What GDB and the stub have agreed on in one connection, as far as several kinds of request
// depend on it.
struct conversation {
  inferior& target;
  thread_pattern selected;         // The thread that requests concern.
  bool multiprocess = false;       // Thread ids name the process too.
  bool is_lldb = false;            // It has asked what only LLDB asks.
  bool names_breakpoints = false;  // Stop replies say which kind of breakpoint was hit.
  // Stop replies carry no registers until GDB has read 'g' of the newest program. Before that it
  // may be wrong about the architecture, and takes 'g' to hold the program counter.
  bool knows_general_registers = false;
  bool has_run_since_watching = true;  // Since a watchpoint was last inserted.
  pid_t last_stopped = 0;              // The thread of the latest stop reply.

  [[nodiscard]] result<pid_t> selected_thread() const {
    return BTS_TRY(target.named_thread(selected)).tid;
  }
  // For what the whole process shares: another thread will do if the selected one has ended.
  [[nodiscard]] result<pid_t> thread_of_selected_process() const {
    return BTS_TRY(target.thread_in_process(selected)).tid;
  }
  // A request may give 0 for the selected process.
  [[nodiscard]] result<pid_t> process_or_selected(pid_t pid) const {
    if (pid != 0) return pid;
    return BTS_TRY(target.thread_in_process(selected)).pid;
  }
  [[nodiscard]] std::string id_of(pid_t pid, pid_t tid) const {
    return multiprocess ? fmt::format("p{:x}.{:x}", pid, tid) : fmt::format("{:x}", tid);
  }
};

}  // namespace bts::gdb
