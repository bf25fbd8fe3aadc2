// SPDX-License-Identifier: MIT
// The types and their columns have the names that gdbserver gives them, since front ends look for
// those.
#include "system_listings.hpp"

#include <arpa/inet.h>
#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "gdb/protocol/wire.hpp"
#include "support/proc_files.hpp"

namespace bts::gdb {
namespace {

// Each cell comes with the name of its column.
using listing_row = std::vector<std::pair<std::string, std::string>>;
using listing = std::vector<listing_row>;
using word_list = std::vector<std::string>;

// None if the file can't be read.
word_list lines_of(const std::string& path) {
  const auto text = read_whole_file(path);
  std::istringstream stream(text ? *text : "");
  word_list lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// The words of those lines after the first `headings` that have at least `columns` of them.
std::vector<word_list> table_in(const std::string& path, std::size_t headings,
                                std::size_t columns) {
  std::vector<word_list> rows;
  const word_list lines = lines_of(path);
  for (std::size_t index = headings; index < lines.size(); ++index) {
    std::istringstream line(lines[index]);
    word_list words{std::istream_iterator<std::string>(line), {}};
    if (words.size() >= columns) rows.push_back(std::move(words));
  }
  return rows;
}

std::uint64_t number_in(const std::string& word, int base = 10) {
  return std::strtoull(word.c_str(), nullptr, base);
}

std::string user_name(const std::string& id) {
  const passwd* entry = getpwuid(number_in(id));
  return entry != nullptr ? entry->pw_name : id;
}

std::string group_name(const std::string& id) {
  const group* entry = getgrgid(number_in(id));
  return entry != nullptr ? entry->gr_name : id;
}

std::string command_name(const std::string& pid) {
  return thread_name(static_cast<pid_t>(number_in(pid)));
}

std::string date_text(const std::string& seconds) {
  const auto moment = static_cast<std::time_t>(number_in(seconds));
  return moment == 0 ? "" : fmt::format("{:%c}", fmt::localtime(moment));
}

std::string command_line_of(pid_t pid) {
  const word_list words = read_proc_strings(proc_path(pid, "cmdline"));
  return words.empty() ? '[' + thread_name(pid) + ']' : fmt::format("{}", fmt::join(words, " "));
}

std::vector<int> all_processes() {
  std::vector<int> pids = numbered_entries("/proc");
  std::erase(pids, 0);  // What a name such as "self" counts as.
  return pids;
}

listing list_processes() {
  listing rows;
  for (const pid_t pid : all_processes()) {
    std::set<int> cores;
    for (const pid_t tid : numbered_entries(proc_path(pid, "task")))
      cores.insert(last_processor(tid));
    rows.push_back({{"pid", std::to_string(pid)},
                    {"user", user_name(std::to_string(proc_status(pid).number("Uid")))},
                    {"command", command_line_of(pid)},
                    {"cores", fmt::format("{}", fmt::join(cores, ","))}});
  }
  return rows;
}

listing list_process_groups() {
  std::set<std::pair<pid_t, pid_t>> members;
  for (const pid_t pid : all_processes())
    if (const pid_t leader = getpgid(pid); leader > 0) members.emplace(leader, pid);
  listing rows;
  for (const auto& [leader, pid] : members)
    rows.push_back({{"pgid", std::to_string(leader)},
                    {"leader command", thread_name(leader)},
                    {"pid", std::to_string(pid)},
                    {"command line", command_line_of(pid)}});
  return rows;
}

listing list_all_threads() {
  listing rows;
  for (const pid_t pid : all_processes())
    for (const pid_t tid : numbered_entries(proc_path(pid, "task")))
      rows.push_back({{"pid", std::to_string(pid)},
                      {"command", thread_name(pid)},
                      {"tid", std::to_string(tid)},
                      {"core", std::to_string(last_processor(tid))}});
  return rows;
}

listing list_open_files() {
  listing rows;
  for (const pid_t pid : all_processes())
    for (const int descriptor : numbered_entries(proc_path(pid, "fd")))
      rows.push_back({{"pid", std::to_string(pid)},
                      {"command", thread_name(pid)},
                      {"file descriptor", std::to_string(descriptor)},
                      {"name", read_link(proc_path(pid, fmt::format("fd/{}", descriptor)))}});
  return rows;
}

// The kernel writes "ADDRESS:PORT" in hexadecimal, the address as 32-bit words in its own order.
void add_socket_end(listing_row& row, const std::string& side, const std::string& word) {
  const std::size_t colon = std::min(word.find(':'), word.size() - 1);
  in6_addr address{};
  for (std::size_t index = 0; index < std::min<std::size_t>(colon / 8, 4); ++index)
    address.s6_addr32[index] = number_in(word.substr(index * 8, 8), 16);
  char text[INET6_ADDRSTRLEN] = "";
  inet_ntop(colon > 8 ? AF_INET6 : AF_INET, &address, text, sizeof text);
  row.emplace_back(side + " address", text);
  row.emplace_back(side + " port", std::to_string(number_in(word.substr(colon + 1), 16)));
}

listing list_sockets() {
  constexpr const char* states[] = {"UNKNOWN",    "ESTABLISHED", "SYN_SENT",  "SYN_RECV",
                                    "FIN_WAIT1",  "FIN_WAIT2",   "TIME_WAIT", "CLOSE",
                                    "CLOSE_WAIT", "LAST_ACK",    "LISTEN",    "CLOSING"};
  listing rows;
  for (const std::string table : {"tcp", "udp", "tcp6", "udp6"})
    for (const word_list& words : table_in("/proc/net/" + table, 1, 8)) {
      listing_row& row = rows.emplace_back();
      add_socket_end(row, "local", words[1]);
      add_socket_end(row, "remote", words[2]);
      const std::uint64_t state = number_in(words[3], 16);
      row.insert(row.end(), {{"state", states[state < std::size(states) ? state : 0]},
                             {"user", user_name(words[7])},
                             {"family", table.ends_with('6') ? "INET6" : "INET"},
                             {"protocol", table.starts_with("tcp") ? "STREAM" : "DGRAM"}});
    }
  return rows;
}

// One of the file's columns, from the left.
struct table_column {
  const char* name;
  std::string (*reword)(const std::string&) = nullptr;
};

listing list_table(const std::string& path, std::size_t headings,
                   const std::vector<table_column>& columns) {
  listing rows;
  for (const word_list& words : table_in(path, headings, columns.size())) {
    listing_row& row = rows.emplace_back();
    for (std::size_t index = 0; const auto& [name, reword] : columns) {
      row.emplace_back(name, reword != nullptr ? reword(words[index]) : words[index]);
      ++index;
    }
  }
  return rows;
}

// System V's three kinds of object all have their owners between their own columns and their times.
listing list_ipc(const std::string& name, std::vector<table_column> columns,
                 std::initializer_list<const char*> times) {
  columns.insert(columns.end(), {{"user", user_name},
                                 {"group", group_name},
                                 {"creator user", user_name},
                                 {"creator group", group_name}});
  for (const char* time : times) columns.push_back({time, date_text});
  return list_table("/proc/sysvipc/" + name, 1, columns);
}

listing list_shared_memory() {
  return list_ipc("shm",
                  {{"key"},
                   {"shmid"},
                   {"permissions"},
                   {"size"},
                   {"creator command", command_name},
                   {"last op. command", command_name},
                   {"num attached"}},
                  {"last shmat() time", "last shmdt() time", "last shmctl() time"});
}

listing list_semaphores() {
  return list_ipc("sem", {{"key"}, {"semid"}, {"permissions"}, {"num semaphores"}},
                  {"last semop() time", "last semctl() time"});
}

listing list_message_queues() {
  return list_ipc("msg",
                  {{"key"},
                   {"msqid"},
                   {"permissions"},
                   {"num used bytes"},
                   {"num messages"},
                   {"last msgsnd() command", command_name},
                   {"last msgrcv() command", command_name}},
                  {"last msgsnd() time", "last msgrcv() time", "last msgctl() time"});
}

listing list_kernel_modules() {
  return list_table("/proc/modules", 0,
                    {{"name"}, {"size"}, {"num uses"}, {"dependencies"}, {"status"}, {"address"}});
}

// Lines of "NAME : VALUE", where "processor" begins the next one.
listing list_processors() {
  listing rows;
  for (const std::string& line : lines_of("/proc/cpuinfo")) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos || colon == 0) continue;
    const std::string name = line.substr(0, line.find_last_not_of(" \t", colon - 1) + 1);
    if (rows.empty() || name == "processor") rows.emplace_back();
    rows.back().emplace_back(name, line.substr(std::min(colon + 2, line.size())));
  }
  return rows;
}

struct listing_type {
  std::string_view name;
  const char* title;
  listing (*make)();
};

constexpr listing_type listing_types[] = {{"cpus", "CPUs", list_processors},
                                          {"files", "File descriptors", list_open_files},
                                          {"modules", "Kernel modules", list_kernel_modules},
                                          {"msg", "Message queues", list_message_queues},
                                          {"processes", "Processes", list_processes},
                                          {"procgroups", "Process groups", list_process_groups},
                                          {"semaphores", "Semaphores", list_semaphores},
                                          {"shm", "Shared-memory regions", list_shared_memory},
                                          {"sockets", "Sockets", list_sockets},
                                          {"threads", "Threads", list_all_threads}};

listing list_types() {
  listing rows;
  for (const listing_type& type : listing_types)
    rows.push_back({{"Type", std::string(type.name)},
                    {"Description", fmt::format("{} on the stub's machine", type.title)},
                    {"Title", type.title}});
  return rows;
}

std::string listing_xml(std::string_view type, const listing& rows) {
  std::string xml = fmt::format(R"(<osdata type="{}">)", type);
  for (const listing_row& row : rows) {
    xml += "<item>";
    for (const auto& [name, value] : row)
      xml += fmt::format(R"(<column name="{}">{}</column>)", escape_xml(name), escape_xml(value));
    xml += "</item>";
  }
  return xml + "</osdata>";
}

}  // namespace

result<std::string> system_listing(std::string_view type) {
  if (type.empty() || type == "types") return listing_xml("types", list_types());
  const auto* found = std::ranges::find(listing_types, type, &listing_type::name);
  if (found == std::end(listing_types)) return error{error_code::not_found, "no such listing"};
  return listing_xml(type, found->make());
}

}  // namespace bts::gdb
