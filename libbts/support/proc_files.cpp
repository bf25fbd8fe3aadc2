// SPDX-License-Identifier: MIT
#include "support/proc_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

// Removes and returns the text before the first `separator`, which is removed too.
std::string_view take(std::string_view& text, char separator) {
  const std::size_t length = std::min(text.find(separator), text.size());
  const std::string_view word = text.substr(0, length);
  text.remove_prefix(std::min(length + 1, text.size()));
  return word;
}

std::uint64_t to_number(std::string_view text, int base = 10) {
  std::uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

std::string_view without_indent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

// Fields count from 1, as in proc(5); the name in field 2 may hold anything.
std::string stat_field(pid_t tid, int field) {
  const auto text = read_whole_file(proc_path(tid, "task/" + std::to_string(tid) + "/stat"));
  if (!text || text->empty()) return {};
  std::string_view rest = std::string_view(*text).substr(text->rfind(')') + 2);
  for (int skipped = 3; skipped < field; ++skipped) take(rest, ' ');
  return std::string(take(rest, ' '));
}

maps_entry parse_maps_line(std::string_view line) {
  maps_entry entry;
  entry.range.start = to_number(take(line, '-'), 16);
  entry.range.end = to_number(take(line, ' '), 16);
  const std::string_view rights = take(line, ' ');
  entry.readable = rights.find('r') != std::string_view::npos;
  entry.writable = rights.find('w') != std::string_view::npos;
  entry.executable = rights.find('x') != std::string_view::npos;
  entry.shared = rights.ends_with('s');
  entry.offset = file_position{to_number(take(line, ' '), 16)};
  const std::uint64_t major_number = to_number(take(line, ':'), 16);
  entry.file.device = makedev(major_number, to_number(take(line, ' '), 16));
  entry.file.inode = to_number(take(line, ' '));
  if (entry.executable) entry.path = without_indent(line);
  return entry;
}

// `is_one_piece`: the kernel makes the whole text at once, so a short read is the last.
result<std::string> read_from_start(const unique_fd& file, const std::string& path,
                                    bool is_one_piece = false) {
  std::string text;
  std::array<char, 8192> buffer;
  for (;;) {
    const ssize_t count =
        pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(text.size()));
    if (count == 0) return text;
    if (count > 0) {
      text.append(buffer.data(), count);
      if (is_one_piece && count < std::ssize(buffer)) return text;
    } else if (errno != EINTR) {
      return errno_error("can't read " + path);
    }
  }
}

result<std::string> read_thread_file(pid_t tid, std::string_view name) {
  const std::string path = proc_path(tid, name);
  const unique_fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error("can't open " + path);
  return read_from_start(file, path, true);
}

}  // namespace

std::string proc_path(pid_t tid, std::string_view file) {
  return "/proc/" + std::to_string(tid) + "/" + std::string(file);
}

result<std::string> read_whole_file(const std::string& path) {
  const unique_fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error("can't open " + path);
  return read_from_start(file, path);
}

std::vector<std::string> read_proc_strings(const std::string& path) {
  std::vector<std::string> strings;
  if (const auto text = read_whole_file(path))
    for (std::string_view rest = *text; !rest.empty();) strings.emplace_back(take(rest, '\0'));
  return strings;
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return numbers;
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') numbers.push_back(static_cast<int>(to_number(entry->d_name)));
  }
  closedir(listing);
  return numbers;
}

proc_status::proc_status(pid_t tid) {
  if (auto text = read_thread_file(tid, "status")) text_ = "\n" + *text;
}

std::string_view proc_status::text(std::string_view field) const {
  const std::string label = "\n" + std::string(field) + ":";
  const std::size_t at = text_.find(label);
  if (at == std::string::npos) return {};
  std::string_view rest = std::string_view(text_).substr(at + label.size());
  return without_indent(take(rest, '\n'));
}

std::uint64_t proc_status::number(std::string_view field, int base) const {
  return to_number(text(field), base);
}

std::uint64_t proc_status::context_switches() const {
  return number("voluntary_ctxt_switches") + number("nonvoluntary_ctxt_switches");
}

char scheduler_state(pid_t tid) {
  const std::string state = stat_field(tid, 3);
  return state.empty() ? 'X' : state.front();
}

int last_processor(pid_t tid) {
  return static_cast<int>(to_number(stat_field(tid, 39)));
}

pid_t innermost_id(pid_t tid) {
  const proc_status status(tid);
  const std::string_view ids = status.text("NSpid");
  pid_t inner = 0;
  if (const std::size_t last = ids.rfind('\t'); last != std::string_view::npos)
    std::from_chars(ids.data() + last + 1, ids.data() + ids.size(), inner);
  return inner;
}

bool is_zombie(pid_t tid) {
  return scheduler_state(tid) == 'Z';
}

// A folder has two links more than it has folders in it.
std::size_t thread_count(pid_t pid) {
  struct stat tasks{};
  return stat(proc_path(pid, "task").c_str(), &tasks) == 0 ? tasks.st_nlink - 2 : 0;
}

bool is_kernel_worker(pid_t tid) {
  constexpr std::uint64_t pf_io_worker = 0x10;
  return (to_number(stat_field(tid, 9)) & pf_io_worker) || thread_name(tid).starts_with("vhost-");
}

std::string thread_name(pid_t tid) {
  auto name = read_thread_file(tid, "comm");
  if (!name || name->empty()) return {};
  name->pop_back();
  return *std::move(name);
}

// The file has a call's number and its arguments, or -1, and then the two registers. For a thread
// that is on a CPU it says only "running".
std::optional<blocked_state> find_blocked_state(pid_t tid) {
  const auto text = read_thread_file(tid, "syscall");
  if (!text || text->find(' ') == std::string::npos) return std::nullopt;
  const std::size_t last = text->rfind(' ');
  const auto number_after = [&text](std::size_t space) {
    return std::strtoull(text->c_str() + space + 1, nullptr, 16);
  };
  blocked_state state{!text->starts_with('-'), number_after(text->rfind(' ', last - 1)),
                      number_after(last)};
  if (!state.is_in_call) return state;
  char* rest = nullptr;
  state.number = static_cast<int>(std::strtol(text->c_str(), &rest, 10));
  for (std::uint64_t& argument : state.arguments) argument = std::strtoull(rest, &rest, 16);
  return state;
}

result<cpu_usage> read_cpu_usage(pid_t tid) {
  const proc_status status(tid);
  if (!status.exists()) return errno_error("can't read the status of a thread", ESRCH);
  cpu_usage usage;
  usage.context_switches = status.context_switches();
  if (const auto precise = read_thread_file(tid, "schedstat")) {
    usage.time_ns = to_number(*precise);
  } else {
    const std::uint64_t ticks = to_number(stat_field(tid, 14)) + to_number(stat_field(tid, 15));
    usage.time_ns = ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK));
  }
  return usage;
}

result<std::vector<maps_entry>> maps_reader::read(pid_t tid) {
  const std::string path = proc_path(tid, "maps");
  auto contents = file_ ? read_from_start(file_, path) : std::string();
  // The file fails once the thread that it was opened through is gone.
  if (!contents || contents->empty()) {
    file_ = unique_fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file_) return errno_error("can't open " + path);
    contents = read_from_start(file_, path);
  }
  const std::string text = BTS_TRY(std::move(contents));
  std::vector<maps_entry> entries;
  for (std::string_view rest = text; !rest.empty();) {
    entries.push_back(parse_maps_line(take(rest, '\n')));
  }
  return entries;
}

std::optional<std::vector<maps_entry>> maps_reader::query_code(address_range range) const {
  // struct procmap_query, of <linux/fs.h>.
  struct query {
    std::uint64_t size, flags, address, start, end, rights, page_bytes, offset, inode;
    std::uint32_t major_number, minor_number, name_size, build_id_size;
    std::uint64_t name, build_id;
  };
  enum : std::uint64_t { readable = 1, writable = 2, executable = 4, shared = 8, or_next = 16 };
  std::vector<maps_entry> entries;
  for (std::uint64_t next = range.start; next < range.end;) {
    query asked{.size = sizeof asked, .flags = or_next, .address = next};
    if (ioctl(file_.get(), _IOWR('f', 17, query), &asked) < 0) {
      return errno == ENOENT ? std::optional(entries) : std::nullopt;
    }
    if (asked.start < range.end && (asked.rights & executable)) {
      entries.push_back({{asked.start, asked.end},
                         (asked.rights & readable) != 0,
                         (asked.rights & writable) != 0,
                         true,
                         (asked.rights & shared) != 0,
                         file_position{asked.offset},
                         {makedev(asked.major_number, asked.minor_number), asked.inode}});
    }
    next = asked.end;
  }
  return entries;
}

}  // namespace bts
