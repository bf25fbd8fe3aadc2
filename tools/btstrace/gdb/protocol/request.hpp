// SPDX-License-Identifier: MIT
// What GDB can ask, as values. Signals have GDB's numbers here, and byte strings are decoded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace bts::gdb {

// Names threads. For either part, 0 (any) and -1 (all) match everything.
struct thread_pattern {
  int pid = 0;
  int tid = 0;

  [[nodiscard]] bool matches(int process, int thread) const {
    return (pid <= 0 || pid == process) && (tid <= 0 || tid == thread);
  }
};

struct resume_action {
  enum class type { run, step, stop };
  type kind = type::run;
  int signal = 0;
  // A step is repeated while the program counter stays in [range_start, range_end).
  std::uint64_t range_start = 0;
  std::uint64_t range_end = 0;
  thread_pattern threads;
};

// In the order of the numbers in a Z packet.
enum class point_type { software, hardware, write_watch, read_watch, access_watch };

// clang-format off
namespace request {

struct unknown {};
struct malformed { std::string reason; };

// The connection.
struct supported { std::vector<std::string> features; };  // qSupported
struct stop_acknowledging {};                             // QStartNoAckMode
struct extended_mode {};                                  // !
struct host_info {};                                      // qHostInfo (LLDB)
struct process_info {};                                   // qProcessInfo (LLDB)
struct monitor { std::string command; };                  // qRcmd

// Processes.
struct run { std::vector<std::string> arguments; };       // vRun
struct attach { int pid; };                               // vAttach
struct detach { int pid; };                               // D; 0 is the selected process
struct kill { int pid; };                                 // vKill
struct kill_all {};                                       // k
struct was_attached { int pid; };                         // qAttached
struct set_variable { std::string assignment; };          // QEnvironmentHexEncoded
struct unset_variable { std::string name; };              // QEnvironmentUnset
struct reset_variables {};                                // QEnvironmentReset
struct set_directory { std::string path; };               // QSetWorkingDir
struct disable_randomization { bool on; };                // QDisableRandomization
struct start_with_shell { bool on; };                     // QStartupWithShell

// Threads, and running them.
struct select_thread { bool for_resuming; thread_pattern thread; };  // H
struct current_thread {};                                 // qC
struct list_threads { bool from_start; };                 // qfThreadInfo, qsThreadInfo
struct thread_description { thread_pattern thread; };     // qThreadExtraInfo
struct thread_alive { thread_pattern thread; };           // T
struct why_stopped {};                                    // ?
struct why_thread_stopped { thread_pattern thread; };     // qThreadStopInfo (LLDB)
struct resume_abilities {};                               // vCont?
struct resume { std::vector<resume_action> actions; };    // vCont
struct resume_selected { resume_action action; };         // c, C, s, S
struct interrupt {};                                      // vCtrlC
struct next_stop {};                                      // vStopped
struct non_stop { bool on; };                             // QNonStop
struct thread_events { bool on; };                        // QThreadEvents
struct pass_signals { std::vector<int> signals; };        // QPassSignals
struct program_signals { std::vector<int> signals; };     // QProgramSignals
struct catch_calls { bool on; std::vector<int> numbers; };  // QCatchSyscalls; none stands for all

// A stopped program.
struct read_registers { std::optional<std::uint64_t> number; };                       // g, p
struct write_registers { std::optional<std::uint64_t> number; std::string value; };   // G, P
struct read_memory { std::uint64_t address, size; };                                  // m
struct write_memory { std::uint64_t address; std::string data; };                     // M, X
struct change_point {                                                                 // Z, z
  bool insert;
  point_type type;
  std::uint64_t address, size;
  std::vector<std::string> conditions;  // Bytecode; see condition.hpp.
};
struct read_object { std::string object, annex; std::uint64_t offset, size; };        // qXfer
struct write_signal_info { std::uint64_t offset; std::string data; };                 // qXfer
struct symbol { std::string name; std::optional<std::uint64_t> address; };            // qSymbol
struct tls_address { thread_pattern thread; std::uint64_t offset, link_map; };        // qGetTLSAddr

// Branch tracing.
struct record { bool on; };                               // Qbtrace
struct record_size { std::uint64_t bytes; };              // Qbtrace-conf:bts:size

// Files (vFile).
struct file_system { int pid; };
struct file_open { std::string path; std::uint64_t flags; };
struct file_read { int descriptor; std::uint64_t size, offset; };
struct file_status { int descriptor; };
struct file_close { int descriptor; };
struct file_read_link { std::string path; };

using any = std::variant<
    unknown, malformed, supported, stop_acknowledging, extended_mode, host_info, process_info,
    monitor,
    run, attach, detach, kill, kill_all, was_attached, set_variable, unset_variable,
    reset_variables, set_directory, disable_randomization, start_with_shell,
    list_threads, thread_description, why_thread_stopped,
    select_thread, current_thread, thread_alive, why_stopped, resume_abilities, resume,
    resume_selected, interrupt, next_stop, non_stop, thread_events, pass_signals, program_signals,
    catch_calls, read_registers, write_registers, read_memory, write_memory, change_point,
    read_object, write_signal_info, symbol, tls_address, record, record_size,
    file_system, file_open, file_read, file_status, file_close, file_read_link>;

}  // namespace request
// clang-format on

// Takes any payload: what it can't read is `unknown` or `malformed`.
request::any parse_request(std::string_view payload);

}  // namespace bts::gdb
