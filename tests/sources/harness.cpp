// SPDX-License-Identifier: MIT
#include "sources/harness.hpp"

#include <fcntl.h>
#include <gelf.h>
#include <sys/personality.h>
#include <sys/resource.h>

#include <algorithm>
#include <sstream>

#include <bts/verify.hpp>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts::testing {

std::vector<source_kind> sources_under_test() {
  const char* named = std::getenv("BTS_TEST_SOURCES");
  std::istringstream list(named != nullptr ? named : "step,translate");
  std::vector<source_kind> sources;
  for (std::string word; std::getline(list, word, ',');) {
    sources.push_back(parse_source(word).value());
  }
  return sources;
}

std::string source_label(const ::testing::TestParamInfo<source_kind>& info) {
  return std::string(name(info.param));
}

std::string labelled_program(const std::string& name) {
  return BTS_BUILD_DIR "/tests/programs/" + name;
}

std::string subject_program(const std::string& name) {
  return BTS_BUILD_DIR "/tests/subjects/" + name;
}

std::map<std::string, std::uint64_t> symbols_of(const std::string& path) {
  elf_version(EV_CURRENT);
  const unique_fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Elf* elf = elf_begin(file.get(), ELF_C_READ, nullptr);
  std::map<std::string, std::uint64_t> symbols;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header)->sh_type != SHT_SYMTAB) continue;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(elf_getdata(section, nullptr), i, &symbol) != nullptr; ++i) {
      symbols[elf_strptr(elf, header.sh_link, symbol.st_name)] = symbol.st_value;
    }
  }
  elf_end(elf);
  return symbols;
}

int run_to_end(session& traced) {
  int status = -1;
  must(traced.resume_all());
  while (!traced.finished()) {
    const stop stopped = must(traced.wait());
    if (stopped.reason != stop_reason::exited) {
      must(traced.resume(stopped.tid, stopped.signal));
    } else if (stopped.tid == traced.pid()) {
      status = stopped.wait_status;
    }
  }
  return status;
}

// Each stop takes the thread off its processor of its own accord.
std::uint64_t stops_during(const std::function<void()>& work) {
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_CHILDREN, &before);
  work();
  getrusage(RUSAGE_CHILDREN, &after);
  return after.ru_nvcsw - before.ru_nvcsw;
}

std::vector<record> oldest_first(const history& records) {
  return {std::make_reverse_iterator(records.end()), std::make_reverse_iterator(records.begin())};
}

void run_to_breakpoint(session& traced, std::uint64_t address) {
  must(traced.add_breakpoint(traced.pid(), address));
  must(traced.resume(traced.pid()));
  const stop reached = must(traced.wait());
  if (reached.reason != stop_reason::breakpoint || reached.address != address) {
    throw std::runtime_error("the program did not reach " + hex(address));
  }
  must(traced.remove_breakpoint(traced.pid(), address));
}

void fix_addresses() {
  personality(ADDR_NO_RANDOMIZE);
}

void expect_whole_trace(const trace& recorded) {
  resolver code(recorded);
  for (const thread_info& thread : recorded.threads()) {
    SCOPED_TRACE("thread " + std::to_string(static_cast<unsigned>(thread.id)));
    const verification checked = verify(code, thread.id);
    EXPECT_EQ(checked.break_count, 0U) << "the first at record " << checked.breaks[0].sequence;
    EXPECT_EQ(checked.gaps, 0U);
    EXPECT_EQ(checked.without_code, 0U);
    const std::span events = recorded.events(thread.id);
    const auto* ended = std::get_if<thread_ended>(&events.back().what);
    EXPECT_EQ(ended != nullptr, thread.ended);
    if (ended != nullptr && ended->pc != 0) {
      EXPECT_NE(code.locate(thread.id, events.back().sequence, ended->pc).mapping, nullptr);
    }
  }
}

running_subject::running_subject(const std::string& name, const char* argument) {
  int input[2];
  int output[2];
  if ((pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC)) != 0)
    throw std::runtime_error("no pipe");
  const std::string program = subject_program(name);
  pid_ = fork();
  if (pid_ == 0) {
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    execl(program.c_str(), name.c_str(), argument, nullptr);
    _exit(127);
  }
  input_ = unique_fd(input[1]);
  const unique_fd from_subject(output[0]);
  close(input[0]);
  close(output[1]);
  char ready = 0;
  if (read(from_subject.get(), &ready, 1) != 1) throw std::runtime_error(name + " did not start");
}

std::string first_difference(const std::vector<record>& actual,
                             const std::vector<record>& expected) {
  const auto [seen, wanted] =
      std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end());
  if (seen == actual.end() && wanted == expected.end()) return {};
  return "record " + std::to_string(seen - actual.begin()) + " is " +
         (seen == actual.end() ? "missing" : ::testing::PrintToString(*seen)) + ", not " +
         (wanted == expected.end() ? "missing" : ::testing::PrintToString(*wanted));
}

void collector::on_records(thread_id thread, sequence_number first, std::span<const record> made) {
  std::vector<record>& kept = records[thread];
  EXPECT_EQ(first, kept.size());
  kept.insert(kept.end(), made.begin(), made.end());
}

}  // namespace bts::testing

namespace bts {

void PrintTo(const record& made, std::ostream* out) {
  if (made.is_branch()) {
    *out << name(made.kind()) << ' ' << hex(made.from()) << " -> " << hex(made.to());
  } else {
    *out << name(made.type());
  }
}

void PrintTo(source_kind source, std::ostream* out) {
  *out << name(source);
}

}  // namespace bts
