// SPDX-License-Identifier: MIT
// What the tests of `btstrace record` share. subject.c lists the orders that they send.
#pragma once

#include <gmock/gmock.h>

#include <bts/trace_file.hpp>

#include "file/scratch_folder.hpp"
#include "record/process.hpp"

namespace bts::test {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using words = std::vector<std::string>;

inline constexpr const char* tool = BTS_BUILD_DIR "/bin/btstrace";
inline constexpr const char* subject = SUBJECT;
inline constexpr std::uint64_t loop_branches = 1000;  // For each order 'l'.
inline constexpr int quit_status = 7;                 // After order 'q'.

class recording : public testing::Test {
 protected:
  // The command line that records to `path`.
  [[nodiscard]] words record(const words& rest) const;
  // Throws if there is no trace, and fails the test if it is damaged.
  [[nodiscard]] trace_file saved() const;

  scratch_folder folder;
  std::string path = folder / "trace";
  std::string source = "step";
};

class recording_by_source : public recording, public testing::WithParamInterface<const char*> {
 protected:
  recording_by_source() { source = GetParam(); }
};

ending run(const words& command, const std::string& orders = "",
           const std::function<void()>& prepare = {});
// Returns the subject's pid, once it has obeyed all earlier orders.
pid_t ask_pid(process& running);
// How often the first thread took its most frequent branch.
std::uint64_t hottest_count(const trace& source);
std::uint64_t gap_count(const trace& source);

}  // namespace bts::test
