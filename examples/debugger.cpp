// SPDX-License-Identifier: MIT
// A debugger with its own wait loop, which prints the last branches at each stop.
//
//   debugger auto|translate|hardware|trap|step [ADDRESS...] -- PROGRAM [ARG...]
//
// Each ADDRESS, as nm prints it, gets a breakpoint.
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <iostream>

#include <bts/resolver.hpp>
#include <bts/session.hpp>

namespace {

constexpr int branches_shown = 4;

std::ostream& operator<<(std::ostream& out, const bts::place& where) {
  if (!where.function) return out << "0x" << std::hex << where.address << std::dec;
  out << where.function->name;
  return where.function_offset ? out << '+' << where.function_offset : out;
}

// How far the program lies from the addresses that the linker gave it.
std::uint64_t load_bias(const bts::session& session) {
  const pid_t pid = session.pid();
  const auto program = std::filesystem::read_symlink("/proc/" + std::to_string(pid) + "/exe");
  bts::resolver names(session);
  for (const auto& mapping : session.code_mappings(pid)) {
    const bts::place& start = names.locate(session.find_thread(pid)->id, 0, mapping->start);
    if (mapping->path != program) continue;
    for (const bts::elf_segment& code : start.module->segments)
      if (code.executable) return start.address - start.file_offset + code.offset - code.address;
  }
  return 0;
}

bts::result<void> show_stop(bts::session& session, const bts::stop& stop) {
  const bts::registers registers = BTS_TRY(session.get_registers(stop.tid));
  const bts::history history = session.records(stop.thread);
  bts::resolver names(session);
  std::cout << (stop.reason == bts::stop_reason::breakpoint ? "Breakpoint" : strsignal(stop.signal))
            << " at " << names.locate(stop.thread, history.range().total, registers.rip) << '\n';

  // A history begins with the newest record.
  const bts::history newest = history.last(branches_shown);
  for (auto record = newest.begin(); record != newest.end(); ++record) {
    if (const auto branch = (*record).as_branch()) {
      const auto [sequence, from, to, kind] =
          names.resolve(stop.thread, record.sequence(), *branch);
      std::cout << "  #" << sequence << ' ' << name(kind) << ' ' << *from << " -> " << *to << '\n';
    } else if (const auto gap = (*record).as_gap()) {
      std::cout << "  gap: " << name(gap->reason) << '\n';
    }
  }
  std::cout.flush();
  return {};
}

// Returns the program's wait status.
bts::result<int> debug(bts::source_kind source, const std::vector<std::string>& breakpoints,
                       const bts::command& program) {
  bts::session session = BTS_TRY(bts::session::launch(program, {.source = source}));
  const std::uint64_t bias = load_bias(session);
  for (const std::string& address : breakpoints)
    BTS_TRY(session.add_breakpoint(session.pid(), bias + std::stoull(address, nullptr, 16)));
  BTS_TRY(session.resume_all());

  int program_status = 0;
  while (!session.finished()) {
    int status = 0;
    const pid_t tid = waitpid(-1, &status, __WALL);
    if (tid < 0) return bts::error{.message = std::string("waitpid: ") + std::strerror(errno)};
    if (!session.owns(tid)) continue;  // Some other child of ours.

    const std::optional<bts::stop> stop = BTS_TRY(session.handle(tid, status));
    if (!stop) continue;  // The stop was the library's, and the thread is running again.
    if (stop->reason == bts::stop_reason::exited) {
      if (stop->tid == session.pid()) program_status = stop->wait_status;
      continue;
    }
    BTS_TRY(show_stop(session, *stop));
    BTS_TRY(session.resume(stop->tid, stop->reason == bts::stop_reason::signal ? stop->signal : 0));
  }
  return program_status;
}

bool is_address(const std::string& word) {
  return !word.empty() && word.size() <= 16 && std::ranges::all_of(word, isxdigit);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto dashes = std::ranges::find(words, "--");
  const auto source = dashes == words.end() ? std::nullopt : bts::parse_source(words[0]);
  if (!source || !std::all_of(words.begin() + 1, dashes, is_address)) {
    std::cerr << "usage: debugger SOURCE [ADDRESS...] -- PROGRAM [ARG...]\n";
    return 125;
  }
  const auto status = debug(*source, {words.begin() + 1, dashes}, {{dashes + 1, words.end()}});
  if (!status) {
    std::cerr << "debugger: " << status.error().text() << '\n';
    return 125;
  }
  return WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status);
}
