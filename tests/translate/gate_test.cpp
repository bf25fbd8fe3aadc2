// SPDX-License-Identifier: MIT
// System calls that translated code makes by itself.
#include <gmock/gmock.h>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

session run_gated_calls(source_kind source, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), subject_program("gated_calls"));
  session traced = must(
      session::launch({arguments, std::vector<std::string>{}, fix_addresses}, {.source = source}));
  EXPECT_EQ(run_to_end(traced), 0);
  expect_whole_trace(traced);
  return traced;
}

TEST(gate, makes_calls_that_cannot_concern_code_without_a_stop) {
  // There are 13 calls in a round. Starting takes a few hundred stops.
  EXPECT_LT(stops_during([] { run_gated_calls(source_kind::translate, {"5000"}); }), 2000U);
}

TEST(gate, keeps_registers_flags_and_the_mask_wherever_it_is_interrupted) {
  run_gated_calls(source_kind::translate, {"30000", "interrupted"});
}

}  // namespace
}  // namespace bts::testing
