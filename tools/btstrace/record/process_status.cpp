// SPDX-License-Identifier: MIT
#include "record/process_status.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

namespace bts::tool {

std::string read_proc_file(const std::string& path) {
  std::string text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  std::array<char, 4096> buffer;
  for (ssize_t got = 0; (got = read(fd, buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), got);
  close(fd);
  return text;
}

std::vector<std::string> read_proc_strings(const std::string& path) {
  const std::string text = read_proc_file(path);
  std::vector<std::string> strings;
  for (std::size_t at = 0; at < text.size(); at += strings.back().size() + 1)
    strings.emplace_back(&text[at]);
  return strings;
}

process_status::process_status(pid_t id)
    : text_(read_proc_file("/proc/" + std::to_string(id) + "/status")) {}

std::string process_status::field(std::string_view name) const {
  const std::string label = "\n" + std::string(name) + ":\t";
  const std::size_t found = text_.find(label);
  if (found == std::string::npos) return {};
  const std::size_t start = found + label.size();
  return text_.substr(start, text_.find('\n', start) - start);
}

bool process_status::in_set(std::string_view name, int signal) const {
  return (std::strtoull(field(name).c_str(), nullptr, 16) >> (signal - 1) & 1) != 0;
}

// The line lists the real id, then the effective one.
std::optional<unsigned> process_status::effective_id(std::string_view name) const {
  const std::string ids = field(name);
  const std::size_t tab = ids.find('\t');
  if (tab == std::string::npos) return std::nullopt;
  return std::strtoul(&ids[tab], nullptr, 10);
}

std::optional<std::string> privilege_lost_to_tracing(pid_t pid) {
  const std::string link = "/proc/" + std::to_string(pid) + "/exe";
  struct stat file{};
  if (stat(link.c_str(), &file) != 0) return std::nullopt;
  const bool sets_user = (file.st_mode & S_ISUID) != 0;
  const bool sets_group = (file.st_mode & S_ISGID) != 0 && (file.st_mode & S_IXGRP) != 0;
  const bool has_capabilities = getxattr(link.c_str(), "security.capability", nullptr, 0) > 0;
  if (!sets_user && !sets_group && !has_capabilities) return std::nullopt;

  const process_status status(pid);
  struct statvfs mount{};
  const bool is_nosuid = statvfs(link.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0;
  if (is_nosuid || status.field("NoNewPrivs") == "1") return std::nullopt;
  const char* grant = nullptr;
  if (has_capabilities && std::strtoull(status.field("CapPrm").c_str(), nullptr, 16) == 0)
    grant = "has file capabilities";
  if (sets_group && status.effective_group() != file.st_gid) grant = "is setgid";
  if (sets_user && status.effective_user() != file.st_uid) grant = "is setuid";
  if (!grant) return std::nullopt;

  std::array<char, PATH_MAX> path{};
  const bool is_named = readlink(link.c_str(), path.data(), path.size() - 1) > 0;
  return (is_named ? path.data() : link) + " " + grant +
         ", but runs without that privilege while it is traced; record as root to keep it";
}

}  // namespace bts::tool
