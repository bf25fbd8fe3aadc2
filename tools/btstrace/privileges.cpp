// SPDX-License-Identifier: MIT
#include "privileges.hpp"

#include <sys/auxv.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>

#include "record/process_status.hpp"

namespace bts::tool {
namespace {

template <typename T>
using owned_by_libcap = std::unique_ptr<T, int (*)(void*)>;
using capability_set = owned_by_libcap<std::remove_pointer_t<cap_t>>;

bool holds(const capability_set& set, cap_value_t capability, cap_flag_t flag) {
  cap_flag_value_t value = CAP_CLEAR;
  return set && cap_get_flag(set.get(), capability, flag, &value) == 0 && value == CAP_SET;
}

// The names, CAP_IPC_LOCK aside.
std::string forbidden_in(const capability_set& set) {
  std::string names;
  for (cap_value_t capability = 0; capability < cap_max_bits(); ++capability) {
    if (capability == CAP_IPC_LOCK) continue;
    if (!holds(set, capability, CAP_PERMITTED) && !holds(set, capability, CAP_INHERITABLE))
      continue;
    const owned_by_libcap<char> name(cap_to_name(capability), cap_free);
    names.append(names.empty() ? "" : ", ").append(name ? name.get() : "?");
  }
  return names;
}

}  // namespace

result<void> refuse_borrowed_privileges() {
  if (getuid() != geteuid() || getgid() != getegid())
    return error{error_code::permission_denied, "refusing to run setuid or setgid",
                 "remove the bit with 'chmod ug-s', and use sudo where privilege is needed"};
  capability_set granted(cap_get_file("/proc/self/exe"), cap_free);
  // If the file can't be examined, all that a privileged exec left us may have come from it.
  if (!granted && errno != ENODATA && errno != ENOTSUP && getauxval(AT_SECURE) != 0)
    granted.reset(cap_get_proc());
  if (const std::string names = forbidden_in(granted); !names.empty())
    return error{error_code::permission_denied, "refusing to run with file capabilities " + names,
                 "only cap_ipc_lock is safe to grant; remove the others with 'setcap -r'"};
  return {};
}

void allow_tracing_of_children() {
  if (getauxval(AT_SECURE) != 0) prctl(PR_SET_DUMPABLE, 1);
}

std::optional<std::vector<std::string>> environment_before_loader() {
  if (getauxval(AT_SECURE) == 0) return std::nullopt;
  return read_proc_strings("/proc/self/environ");
}

bool has_capability(int capability) {
  return holds({cap_get_proc(), cap_free}, capability, CAP_EFFECTIVE);
}

bool is_in_user_namespace() {
  constexpr ino_t initial = 0xeffffffd;  // The kernel's PROC_USER_INIT_INO.
  struct stat own{};
  return stat("/proc/self/ns/user", &own) == 0 && own.st_ino != initial;
}

}  // namespace bts::tool
