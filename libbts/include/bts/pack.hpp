// SPDX-License-Identifier: MIT
// Putting binaries and debug files into a trace, so that it can be read where they are not.
// A resolver uses such files by itself. docs/symbols.md says which are taken.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/symbols.hpp>
#include <bts/trace_file.hpp>

namespace bts {

// Only the library makes these, and later versions may add fields at the end.
struct pack_summary {
  std::vector<std::string> added;     // The paths of the files that the trace did not hold before.
  std::vector<std::string> warnings;  // What is damaged or could not be found, a sentence each.
  std::uint64_t size = 0;             // Of the output, in bytes.
};

// Writes the trace at `input` to `output`, which may be the same path, with every file that a
// resolver with these options could need. `output` is replaced only by a whole trace.
//
// Fails as trace_file::open() and trace_writer::finish() do, and with busy if `output` is a trace
// that is still being recorded.
BTS_API result<std::unique_ptr<const pack_summary>> pack_trace(const std::string& input,
                                                               const std::string& output,
                                                               const symbol_options& options);

// While recording: saves the binaries that no path will lead to afterwards, such as a memfd or a
// library in another mount namespace.
class BTS_API binary_keeper {
 public:
  // `out` must outlive the keeper, and not move.
  explicit binary_keeper(trace_writer& out);
  binary_keeper(binary_keeper&&) noexcept;
  binary_keeper& operator=(binary_keeper&&) noexcept;
  ~binary_keeper();

  // Call for each new mapping, from session_options::on_code_change. As a rule it only holds the
  // file open, so that the program need not wait.
  void note(pid_t pid, const code_mapping& mapping);
  // Call before the trace is finished, or a snapshot taken. Returns a sentence for each file that
  // has been left out since the last call.
  std::vector<std::string> save();

 private:
  class BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
