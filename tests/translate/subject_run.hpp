// SPDX-License-Identifier: MIT
// Running one of the programs in tests/subjects to its end.
#pragma once

#include "sources/harness.hpp"

namespace bts::testing {

using arguments = std::vector<std::string>;

struct summary {
  int status = -1;
  std::uint64_t branches = 0;
  std::uint64_t gaps = 0;
  std::uint64_t breaks = 0;
  std::uint64_t single_steps = 0;
  std::vector<record> first_thread;
  std::vector<record> last_child;  // Of those that the first process made, since its exec.
  std::vector<notice> notices;
};

// The first word is the subject's name.
summary run_subject(arguments words, session_options options = {.source = source_kind::translate},
                    void (*prepare)() = fix_addresses);
// Oldest first; all of them if it has made no exec.
std::vector<record> records_since_exec(const trace& recorded, thread_id thread);
// For a static program that is stopped at its first instruction.
std::uint64_t address_of_symbol(session& traced, const std::string& program,
                                const std::string& name);
void expect_whole(const summary& seen, std::uint64_t most_steps = 20);
std::string subject_label(const ::testing::TestParamInfo<std::string>& info);

}  // namespace bts::testing
