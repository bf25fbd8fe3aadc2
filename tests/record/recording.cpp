// SPDX-License-Identifier: MIT
#include "record/recording.hpp"

#include <algorithm>
#include <map>

namespace bts::test {

namespace {

// The two that must work everywhere, and the module's where it is loaded.
std::vector<const char*> sources_to_test() {
  std::vector<const char*> sources{"step", "translate"};
  if (probe(source_kind::trap)) sources.push_back("trap");
  return sources;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(under, recording_by_source, testing::ValuesIn(sources_to_test()),
                         [](const auto& run) { return run.param; });

words recording::record(const words& rest) const {
  words command{tool, "record", "--source", source, "-o", path};
  command.insert(command.end(), rest.begin(), rest.end());
  return command;
}

trace_file recording::saved() const {
  auto file = trace_file::open(path);
  if (!file) throw std::runtime_error(file.error().text());
  EXPECT_THAT(file->damage(), IsEmpty());
  return *std::move(file);
}

ending run(const words& command, const std::string& orders, const std::function<void()>& prepare) {
  process running(command, prepare);
  if (!orders.empty()) running.send(orders);
  return running.finish();
}

pid_t ask_pid(process& running) {
  running.send("i");
  return std::stoi(running.read_line());
}

std::uint64_t hottest_count(const trace& source) {
  std::map<std::uint64_t, std::uint64_t> counts;
  std::uint64_t most = 0;
  for (const bts::record each : source.records({}))
    if (each.is_branch()) most = std::max(most, ++counts[each.from()]);
  return most;
}

std::uint64_t gap_count(const trace& source) {
  return std::ranges::count(source.records({}), record_type::gap, &bts::record::type);
}

}  // namespace bts::test
