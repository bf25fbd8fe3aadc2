// SPDX-License-Identifier: MIT
// Every source must give the traces that the programs in tests/programs state.
#include <glob.h>
#include <sys/wait.h>

#include <fstream>
#include <sstream>

#include "sources/harness.hpp"
#include "support/errors.hpp"

namespace bts::testing {
namespace {

using lines = std::vector<std::string>;

const std::string program_folder = BTS_SOURCE_DIR "/tests/programs/";

lines program_names() {
  glob_t found{};
  glob((program_folder + "*.S").c_str(), 0, nullptr, &found);
  lines names;
  for (const std::string_view path : std::span(found.gl_pathv, found.gl_pathc)) {
    names.emplace_back(path.substr(program_folder.size(), path.size() - program_folder.size() - 2));
  }
  globfree(&found);
  return names;
}

lines stated_trace(const std::string& program, source_kind source) {
  const auto symbols = symbols_of(labelled_program(program));
  const auto address = [&](const std::string& word) {
    return word.starts_with("0x") ? word : hex(symbols.at(word));
  };
  lines stated;
  std::ifstream text(program_folder + program + ".S");
  for (std::string line; std::getline(text, line);) {
    const std::size_t mark = line.find("//= ");
    if (mark == std::string::npos) continue;
    line.erase(0, mark + 4);
    if (const std::size_t colon = line.find(": "); colon != std::string::npos) {
      const bool named = line.substr(0, colon).ends_with(name(source));
      if (named != line.starts_with("only")) continue;
      line.erase(0, colon + 2);
    }
    std::string from;
    std::string arrow;
    std::string to;
    std::string times = "x1";
    std::istringstream(line) >> from >> arrow >> to >> times;
    if (arrow == "->") line = address(from) + " -> " + address(to);
    stated.insert(stated.end(), std::stoul(times.substr(1)), line);
  }
  return stated;
}

std::optional<std::string> line_for(const event& happened) {
  if (const auto* signal = std::get_if<signal_delivered>(&happened.what)) {
    if (signal->handler != 0) return "signal " + std::to_string(signal->number);
  }
  if (const auto* end = std::get_if<thread_ended>(&happened.what)) {
    return WIFEXITED(end->wait_status) ? "exit " + std::to_string(WEXITSTATUS(end->wait_status))
                                       : "killed " + std::to_string(WTERMSIG(end->wait_status));
  }
  if (std::holds_alternative<signal_returned>(happened.what)) return "sigreturn";
  if (std::holds_alternative<program_executed>(happened.what)) return "exec";
  if (std::holds_alternative<rseq_aborted>(happened.what)) return "rseq_abort";
  return std::nullopt;
}

void add_thread(lines& seen, std::span<const record> records, std::span<const event> events) {
  if (!seen.empty()) seen.emplace_back("thread");
  sequence_number next = 0;
  for (const event& happened : events) {
    for (; next < happened.sequence; ++next) {
      const record made = records[next];
      seen.push_back(made.is_branch() ? hex(made.from()) + " -> " + hex(made.to())
                                      : std::string(name(made.type())));
    }
    if (const auto line = line_for(happened)) seen.push_back(*line);
  }
  EXPECT_EQ(next, records.size()) << "records follow the thread's end";
}

class labelled : public ::testing::TestWithParam<std::tuple<source_kind, std::string>> {
 protected:
  static source_kind source() { return std::get<0>(GetParam()); }
  static const std::string& program() { return std::get<1>(GetParam()); }
};

// A program exits with 75 (EX_TEMPFAIL) if the scheduler has made it take another path.
lines run_undisturbed(const std::function<lines()>& run) {
  lines seen = run();
  for (int retries = 0; retries < 10 && !seen.empty() && seen.back() == "exit 75"; ++retries) {
    seen = run();
  }
  return seen;
}

TEST_P(labelled, ring_holds_the_stated_trace) {
  const auto run = [] {
    session traced = must(session::launch({{labelled_program(program())}}, {.source = source()}));
    run_to_end(traced);
    lines seen;
    for (const thread_info& thread : traced.threads()) {
      add_thread(seen, oldest_first(traced.records(thread.id)), traced.events(thread.id));
    }
    return seen;
  };
  EXPECT_EQ(run_undisturbed(run), stated_trace(program(), source()));
}

TEST_P(labelled, sink_gets_all_of_it_through_a_small_ring) {
  const auto run = [] {
    collector all;
    session traced = must(session::launch({{labelled_program(program())}},
                                          {.source = source(), .ring_records = 64, .sink = &all}));
    run_to_end(traced);
    lines seen;
    for (const auto& [id, thread] : all.threads) {
      EXPECT_TRUE(thread.ended);
      add_thread(seen, all.records[id], all.events[id]);
    }
    return seen;
  };
  EXPECT_EQ(run_undisturbed(run), stated_trace(program(), source()));
}

INSTANTIATE_TEST_SUITE_P(programs, labelled,
                         ::testing::Combine(::testing::ValuesIn(sources_under_test()),
                                            ::testing::ValuesIn(program_names())),
                         [](const auto& test) {
                           return std::string(name(std::get<0>(test.param))) + "_" +
                                  std::get<1>(test.param);
                         });

}  // namespace
}  // namespace bts::testing
