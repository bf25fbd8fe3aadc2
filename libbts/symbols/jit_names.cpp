// SPDX-License-Identifier: MIT
// The maps in which JIT compilers name their code: finding one, and reading its lines.
#include "symbols/jit_names.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <optional>

#include <bts/jit_map.hpp>

#include "support/errors.hpp"
#include "support/proc_files.hpp"
#include "support/unique_fd.hpp"
#include "symbols/function_names.hpp"

namespace bts {
namespace {

constexpr std::string_view blanks = " \t\r";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// Takes a number and the blanks after it off the front.
std::optional<std::uint64_t> take_hex_field(std::string_view& line) {
  if (line.starts_with("0x") || line.starts_with("0X")) line.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [rest, failure] = std::from_chars(line.begin(), line.end(), value, 16);
  if (failure != std::errc() || rest == line.end() || blanks.find(*rest) == std::string_view::npos)
    return std::nullopt;
  line = trimmed({rest, line.end()});
  return value;
}

unique_fd open_folder(const std::string& path) {
  return unique_fd(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// The last of the numbers in a field of /proc/PID/status.
std::uint64_t last_number(std::string_view field) {
  return std::strtoull(std::string(field.substr(field.find_last_of(" \t") + 1)).c_str(), nullptr,
                       10);
}

// `folder` is the process's /tmp, and `pid` its id in its own namespace.
result<std::string> read_map_in(int folder, pid_t pid, uid_t owner) {
  constexpr off_t max_size = off_t{256} << 20;
  const std::string name = "perf-" + std::to_string(pid) + ".map";
  const std::string path = "/tmp/" + name;
  const auto refusal = [&](const std::string& why) {
    return make_error(error_code::permission_denied, path + " is not used: " + why);
  };

  // O_PATH pins the file without opening it, so that what is checked is what is read.
  const unique_fd pinned(openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!pinned && errno == ENOENT) return make_error(error_code::not_found, path + " is not there");
  struct stat status{};
  if (!pinned || fstat(pinned.get(), &status) != 0) return errno_error("cannot open " + path);
  if (S_ISLNK(status.st_mode) || status.st_nlink > 1) return refusal("it is a link");
  if (!S_ISREG(status.st_mode)) return refusal("it is not a regular file");
  if (status.st_uid != owner)
    return refusal("it belongs to user " + std::to_string(status.st_uid) +
                   ", and the process to user " + std::to_string(owner));
  if (status.st_size > max_size)
    return make_error(error_code::limit_exceeded, path + " is not used: it is over 256 MiB");

  const std::string pinned_path = "/proc/self/fd/" + std::to_string(pinned.get());
  const unique_fd file(open(pinned_path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error("cannot open " + path);
  std::string text(status.st_size, '\0');
  std::size_t filled = 0;
  while (filled < text.size()) {
    const ssize_t count = read(file.get(), &text[filled], text.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return errno_error("cannot read " + path);
    if (count > 0) filled += count;
  }
  text.resize(filled);
  return text;
}

}  // namespace

result<std::string> read_jit_map(pid_t pid, uid_t owner) {
  const unique_fd folder = open_folder("/tmp");
  if (!folder) return errno_error("cannot open /tmp");
  return read_map_in(folder.get(), pid, owner);
}

struct jit_map_reader::implementation {
  struct process {
    uid_t user = 0;
    pid_t own_pid = 0;
    std::shared_ptr<const unique_fd> folder;  // Null for our own /tmp.
  };

  // The processes of a container share one descriptor, which keeps the folder past their end.
  void find_folder(pid_t pid, process& noted) {
    const std::string path = proc_path(pid, "root/tmp");
    struct stat theirs{};
    struct stat ours{};
    if (stat(path.c_str(), &theirs) != 0) return;
    const file_identity identity{theirs.st_dev, theirs.st_ino};
    if (stat("/tmp", &ours) == 0 && identity == file_identity{ours.st_dev, ours.st_ino})
      return noted.folder.reset();
    std::erase_if(folders, [](const auto& each) { return each.second.expired(); });
    if (folders.contains(identity))
      noted.folder = folders[identity].lock();
    else if (unique_fd opened = open_folder(path))
      folders[identity] = noted.folder = std::make_shared<const unique_fd>(std::move(opened));
  }

  std::map<pid_t, process> processes;
  std::map<file_identity, std::weak_ptr<const unique_fd>> folders;
  std::optional<uid_t> first_user;
};

jit_map_reader::jit_map_reader() : state_(std::make_unique<implementation>()) {}
jit_map_reader::jit_map_reader(jit_map_reader&&) noexcept = default;
jit_map_reader& jit_map_reader::operator=(jit_map_reader&&) noexcept = default;
jit_map_reader::~jit_map_reader() = default;

void jit_map_reader::note(pid_t pid) {
  const proc_status status(pid);
  if (!status.exists()) return;
  implementation::process& noted = state_->processes[pid];
  // The last user id is the one that new files get.
  noted.user = static_cast<uid_t>(last_number(status.text("Uid")));
  const auto own_pid = static_cast<pid_t>(last_number(status.text("NSpid")));
  noted.own_pid = own_pid != 0 ? own_pid : pid;
  state_->find_folder(pid, noted);
  if (!state_->first_user) state_->first_user = noted.user;
}

result<std::string> jit_map_reader::read(pid_t pid) {
  note(pid);
  const auto known = state_->processes.find(pid);
  if (known == state_->processes.end())
    return read_jit_map(pid, state_->first_user.value_or(geteuid()));
  const auto& [user, own_pid, folder] = known->second;
  return folder ? read_map_in(folder->get(), own_pid, user) : read_jit_map(own_pid, user);
}

void jit_map_reader::forget(pid_t pid) {
  state_->processes.erase(pid);
}

jit_names::jit_names(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t length = std::min(text.find(line_end), text.size());
    const std::string_view line = trimmed(text.substr(0, length));
    if (!line.empty() && !add_line(line) && bad_lines_++ == 0) first_bad_line_ = number;
    text.remove_prefix(std::min(length + 1, text.size()));
  }

  for (function_info& line : lines_) {
    line.whole = &line;
    by_start_.push_back(&line);
  }
  std::ranges::sort(by_start_, {}, &function_info::start);
  std::uint64_t furthest = 0;
  for (const function_info* line : by_start_)
    furthest_end_.push_back(furthest = std::max(furthest, line->start + line->size));
}

bool jit_names::add_line(std::string_view line) {
  const auto start = take_hex_field(line);
  const auto size = start ? take_hex_field(line) : std::nullopt;
  if (!size || *start + *size < *start) return false;
  auto [name, signature] = demangle(line);
  lines_.push_back({std::move(name), std::move(signature), std::string(line), nullptr, *start,
                    *size, function_origin::jit_map});
  return true;
}

std::vector<function_info*> jit_names::find(std::uint64_t address) {
  std::vector<function_info*> found;
  auto index = static_cast<std::size_t>(
      std::ranges::upper_bound(by_start_, address, {}, &function_info::start) - by_start_.begin());
  for (; index > 0 && furthest_end_[index - 1] > address; --index)
    if (function_info* line = by_start_[index - 1]; address - line->start < line->size)
      found.push_back(line);
  std::ranges::sort(found);
  return found;
}

std::string jit_names::complaint() const {
  if (bad_lines_ == 0) return {};
  const std::string others =
      bad_lines_ > 1 ? ", like " + std::to_string(bad_lines_ - 1) + " more" : "";
  return "line " + std::to_string(first_bad_line_) + " is not 'START SIZE name' and is left out" +
         others;
}

}  // namespace bts
