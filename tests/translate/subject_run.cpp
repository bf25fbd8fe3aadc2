// SPDX-License-Identifier: MIT
#include "translate/subject_run.hpp"

#include <bts/verify.hpp>

namespace bts::testing {

std::vector<record> records_since_exec(const trace& recorded, thread_id thread) {
  const history records = recorded.records(thread);
  sequence_range range = records.range();
  for (const event& happened : recorded.events(thread)) {
    if (std::holds_alternative<program_executed>(happened.what)) range.oldest = happened.sequence;
  }
  return oldest_first(records.slice(range));
}

summary run_subject(arguments words, session_options options, void (*prepare)()) {
  summary seen;
  words.front() = subject_program(words.front());
  options.ring_records = 1 << 20;
  options.on_notice = [&](const notice& told) { seen.notices.push_back(told); };
  session traced = must(session::launch({words, arguments{}, prepare}, options));
  seen.status = run_to_end(traced);
  resolver code(traced);
  for (const thread_info& thread : traced.threads()) {
    const verification checked = verify(code, thread.id);
    seen.branches += checked.branches;
    seen.gaps += checked.gaps;
    seen.breaks += checked.break_count + checked.without_code;
    seen.single_steps += must(traced.counters(thread.id)).single_steps;
    if (std::get<thread_started>(traced.events(thread.id).front().what).parent_tid == traced.pid())
      seen.last_child = records_since_exec(traced, thread.id);
  }
  seen.first_thread = oldest_first(traced.records(thread_id{0}));
  return seen;
}

std::uint64_t address_of_symbol(session& traced, const std::string& program,
                                const std::string& name) {
  const auto symbols = symbols_of(program);
  return must(traced.get_registers(traced.pid())).rip - symbols.at("_start") + symbols.at(name);
}

void expect_whole(const summary& seen, std::uint64_t most_steps) {
  EXPECT_EQ(seen.status, 0);
  EXPECT_GT(seen.branches, 500U);
  EXPECT_EQ(seen.gaps, 0U);
  EXPECT_EQ(seen.breaks, 0U);
  EXPECT_LE(seen.single_steps, most_steps);
  EXPECT_TRUE(seen.notices.empty()) << seen.notices.front().text;
}

std::string subject_label(const ::testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace bts::testing
