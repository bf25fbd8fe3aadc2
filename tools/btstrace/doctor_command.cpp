// SPDX-License-Identifier: MIT
// btstrace doctor
#include <sys/capability.h>
#include <sys/resource.h>

#include <cstdio>

#include <fmt/core.h>

#include "privileges.hpp"
#include "subcommand.hpp"

namespace bts::tool {
namespace {

void print_finding(std::string_view subject, std::string_view finding,
                   std::string_view remedy = {}) {
  std::fputs(fmt::format("  {:<16}{}\n", subject, finding).c_str(), stdout);
  if (!remedy.empty()) std::fputs(fmt::format("  {:<16}to do: {}\n", "", remedy).c_str(), stdout);
}

// Returns the fastest source that works.
std::optional<source_kind> check_sources() {
  std::optional<source_kind> fastest;
  for (const source_kind source : all_sources) {
    const auto tried = probe(source);
    if (tried && !fastest) fastest = source;
    if (tried)
      print_finding(name(source), "works");
    else
      print_finding(name(source), "unavailable: " + tried.error().message, tried.error().remedy);
  }
  return fastest;
}

void check_ptrace_capability() {
  if (has_capability(CAP_SYS_PTRACE)) return print_finding("CAP_SYS_PTRACE", "held");
  print_finding("CAP_SYS_PTRACE",
                "missing: other users' processes are out of reach, and setuid programs run "
                "unprivileged",
                "use sudo for those");
}

// Documentation/admin-guide/LSM/Yama.rst in the kernel's source gives the levels.
void check_yama() {
  const auto scope = read_kernel_setting("yama/ptrace_scope");
  if (!scope) return print_finding("Yama", "not in use");
  const std::string setting = fmt::format("ptrace_scope is {}: ", *scope);
  const char* relax = "use sudo, or run 'sudo sysctl kernel.yama.ptrace_scope=0'";
  if (*scope >= 3)
    print_finding("Yama", setting + "nobody may trace", "lower it in /etc/sysctl.d, and reboot");
  else if (*scope == 0 || has_capability(CAP_SYS_PTRACE))
    print_finding("Yama", setting + "no obstacle");
  else if (*scope == 1)
    print_finding("Yama", setting + "programs can be launched, but -p needs CAP_SYS_PTRACE", relax);
  else
    print_finding("Yama", setting + "all tracing needs CAP_SYS_PTRACE", relax);
}

void check_locked_memory() {
  if (has_capability(CAP_IPC_LOCK) && !is_in_user_namespace())
    return print_finding("CAP_IPC_LOCK", "held: RLIMIT_MEMLOCK does not bound the module's rings");
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY)
    return print_finding("CAP_IPC_LOCK", "missing, but RLIMIT_MEMLOCK is unlimited");
  print_finding("CAP_IPC_LOCK",
                fmt::format("missing: the rings of hardware and trap must fit in RLIMIT_MEMLOCK, "
                            "{} KiB",
                            limit.rlim_cur / 1024),
                "for more, raise 'ulimit -l', or run 'sudo setcap cap_ipc_lock=ep' on btstrace");
}

void check_ring_limit() {
  if (const auto bytes = read_kernel_setting("bts_max_size"))
    print_finding("Module",
                  fmt::format("kernel.bts_max_size allows rings of {} KiB", *bytes / 1024));
}

class doctor_command final : public subcommand {
 public:
  void declare(option_list& /*options*/) override {}

  int run() override {
    std::puts("Sources");
    const auto fastest = check_sources();
    std::puts("\nPrivileges");
    check_ptrace_capability();
    check_yama();
    check_locked_memory();
    check_ring_limit();
    std::puts(fastest ? fmt::format("\nBy default, record uses {}.", name(*fastest)).c_str()
                      : "\nNothing can be recorded here.");
    return fastest ? 0 : 1;
  }
};

const registration<doctor_command> register_doctor(
    "doctor", "Say which sources work here, and what would help the others");

}  // namespace
}  // namespace bts::tool
