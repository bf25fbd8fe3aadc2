// SPDX-License-Identifier: MIT
#include "privileges.hpp"

#include <sys/auxv.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <string>

#include "support/proc_files.hpp"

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

// `field` is Uid or Gid, which list the real id and then the effective one.
std::optional<unsigned> effective_id(const proc_status& status, std::string_view field) {
  const std::string ids(status.text(field));
  const std::size_t tab = ids.find('\t');
  if (tab == std::string::npos) return std::nullopt;
  return std::strtoul(&ids[tab], nullptr, 10);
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

std::optional<long long> read_kernel_setting(const std::string& name) {
  const auto text = read_whole_file("/proc/sys/kernel/" + name);
  if (!text) return std::nullopt;
  return std::strtoll(text->c_str(), nullptr, 10);
}

std::optional<std::string> privilege_lost_to_tracing(pid_t pid) {
  const std::string link = proc_path(pid, "exe");
  struct stat file{};
  if (stat(link.c_str(), &file) != 0) return std::nullopt;
  const bool sets_user = (file.st_mode & S_ISUID) != 0;
  const bool sets_group = (file.st_mode & S_ISGID) != 0 && (file.st_mode & S_IXGRP) != 0;
  const bool has_capabilities = getxattr(link.c_str(), "security.capability", nullptr, 0) > 0;
  if (!sets_user && !sets_group && !has_capabilities) return std::nullopt;

  const proc_status status(pid);
  struct statvfs mount{};
  const bool is_nosuid = statvfs(link.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0;
  if (is_nosuid || status.number("NoNewPrivs") == 1) return std::nullopt;
  const char* grant = nullptr;
  if (has_capabilities && status.number("CapPrm", 16) == 0) grant = "has file capabilities";
  if (sets_group && effective_id(status, "Gid") != file.st_gid) grant = "is setgid";
  if (sets_user && effective_id(status, "Uid") != file.st_uid) grant = "is setuid";
  if (!grant) return std::nullopt;

  const std::string path = read_link(link);
  return (path.empty() ? link : path) + " " + grant +
         ", but runs without that privilege while it is traced; record as root to keep it";
}

}  // namespace bts::tool
