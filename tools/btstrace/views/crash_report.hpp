// SPDX-License-Identifier: MIT
#pragma once

#include <csignal>

#include "views/report.hpp"

namespace bts::tool {

// For `record`, once a signal has killed process `pid`.
inline void print_crash_report(const trace& source, symbol_options options, pid_t pid) {
  const thread_ended* end = nullptr;
  for (const thread_info& thread : source.threads())
    for (const event& each : source.events(thread.id))
      if (thread.pid == pid && std::holds_alternative<thread_ended>(each.what))
        end = &std::get<thread_ended>(each.what);
  report_failure(
      source, {.pid = pid, .end = run_end::exited, .wait_status = end ? end->wait_status : SIGKILL},
      std::move(options), false);
}

}  // namespace bts::tool
