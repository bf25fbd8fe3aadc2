// SPDX-License-Identifier: MIT
#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <bts/bts.h>

namespace bts::capi_test {

// Both free the error.
inline testing::AssertionResult succeeds(bts_error* error) {
  if (!error) return testing::AssertionSuccess();
  const std::string message = bts_error_message(error);
  bts_error_free(error);
  return testing::AssertionFailure() << message;
}

inline int failure_of(bts_error* error) {
  const int kind = error ? bts_error_kind(error) : 0;
  bts_error_free(error);
  return kind;
}

// Newest first, read in pieces that end in the middle of the history.
inline std::vector<bts_record> all_records(const bts_trace* trace) {
  std::vector<bts_record> records;
  bts_history* history = nullptr;
  EXPECT_TRUE(succeeds(bts_history_open(trace, 0, &history)));
  bts_record piece[3];
  for (size_t count = 1; count > 0; records.insert(records.end(), piece, piece + count))
    EXPECT_TRUE(succeeds(bts_history_read(history, records.size(), piece, 3, &count)));
  EXPECT_EQ(bts_history_size(history), records.size());
  if (!records.empty()) {
    EXPECT_EQ(bts_history_oldest(history), records.back().sequence);
  }
  bts_history_free(history);
  return records;
}

struct scratch_file {
  std::string path = testing::TempDir() + "capi-" + std::to_string(getpid()) + ".bts";
  ~scratch_file() { unlink(path.c_str()); }
};

}  // namespace bts::capi_test
