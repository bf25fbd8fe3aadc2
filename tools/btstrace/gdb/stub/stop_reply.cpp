// SPDX-License-Identifier: MIT
// Puts a report into the protocol's words.
#include <sys/wait.h>

#include <fmt/core.h>

#include "gdb/protocol/encoding.hpp"
#include "gdb/target/proc_files.hpp"
#include "gdb/target/register_file.hpp"
#include "gdb/target/signal_numbers.hpp"
#include "stub.hpp"

namespace bts::gdb {
namespace {

std::string exit_reply(int status) {
  if (WIFSIGNALED(status)) return fmt::format("X{:02x}", to_gdb_signal(WTERMSIG(status)));
  return fmt::format("W{:02x}", WEXITSTATUS(status));
}

// Saves GDB from asking for all the registers at each step.
std::string frame_registers(const thread& which) {
  auto file = register_file::load(which.tracer(), which.tid);
  if (!file) return "";
  std::string text;
  for (const std::size_t number : file->layout().frame_registers)
    if (const auto value = file->read(number))
      text += fmt::format("{:02x}:{};", number, to_hex(*value));
  return text;
}

}  // namespace

std::string stub::stop_cause(const report& news, const thread& which) const {
  const breakpoint_table& table = *which.owner->breakpoints;
  switch (news.kind) {
    case report::type::breakpoint:
      if (!names_breakpoints_) return "";
      return table.has(point_type::software, news.address) ? "swbreak:;" : "hwbreak:;";
    case report::type::watchpoint:
      return fmt::format("{}watch:{:x};",
                         table.has(point_type::write_watch, news.address) ? "" : "a", news.address);
    case report::type::thread_created:
      return "create:;";
    case report::type::forked:
      return "fork:" + name_of(news.child, news.child) + ';';
    case report::type::vforked:
      return "vfork:" + name_of(news.child, news.child) + ';';
    case report::type::vfork_done:
      return "vforkdone:;";
    case report::type::executed: {
      const auto path = read_link(proc_path(news.tid, "exe"));
      return "exec:" + to_hex(path ? *path : "") + ';';
    }
    default:
      return "";
  }
}

std::string stub::stop_reply(const report& news) {
  using enum report::type;
  if (news.kind == nothing_runs) return "N";
  if (news.kind == thread_exited)
    return fmt::format("w{:x};{}", WEXITSTATUS(news.wait_status), name_of(news.pid, news.tid));
  if (news.kind == process_exited)
    return exit_reply(news.wait_status) +
           (multiprocess_ ? fmt::format(";process:{:x}", news.pid) : "");

  if (news.kind == executed) knows_general_registers_ = false;
  const thread& which = *target_.find_thread(news.tid);
  const int shown = news.kind == signal || news.kind == stopped ? news.signal : SIGTRAP;
  return fmt::format("T{:02x}{}thread:{};{}", to_gdb_signal(shown), stop_cause(news, which),
                     name_of(news.pid, news.tid),
                     knows_general_registers_ ? frame_registers(which) : "");
}

}  // namespace bts::gdb
