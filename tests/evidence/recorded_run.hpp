// SPDX-License-Identifier: MIT
// Running a program to its end, and saving and opening its trace.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <bts/backtrace.hpp>
#include <bts/evidence.hpp>
#include <bts/trace_file.hpp>

#include "file/scratch_folder.hpp"
#include "sources/harness.hpp"

namespace bts::testing {

using words = std::vector<std::string>;

inline constexpr thread_id first_thread{};

inline std::string evidence_program(const std::string& name) {
  return BTS_BUILD_DIR "/tests/evidence/" + name;
}

// The file stays readable after its folder is gone.
inline trace_file saved_and_opened(const trace& source) {
  const test::scratch_folder folder;
  trace_writer writer = must(trace_writer::create(folder / "trace"));
  writer.save(source);
  must(writer.finish());
  return must(trace_file::open(folder / "trace"));
}

// With no environment, which a stepped program takes long to read.
inline session launch_with_ring(const words& arguments, std::uint64_t ring_records,
                                source_kind source = source_kind::translate) {
  const auto hide_errors = [] { dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO); };
  return must(session::launch({arguments, words(), hide_errors},
                              {.source = source, .ring_records = ring_records}));
}

inline trace_file record_run(const words& arguments, std::uint64_t ring_records,
                             source_kind source = source_kind::translate) {
  session traced = launch_with_ring(arguments, ring_records, source);
  run_to_end(traced);
  return saved_and_opened(traced);
}

inline std::string function_name(const place& where) {
  return where.function ? where.function->whole->name : "?";
}

// Innermost first, with a space after each. Frames of a recursion count as one.
inline std::string function_names(const backtrace& stack) {
  std::string names;
  for (std::size_t index = 0; index < stack.size(); ++index) {
    if (stack[index].is_stub || (index > 0 && stack[index].at == stack[index - 1].at)) continue;
    names += function_name(*stack[index].at) + " ";
  }
  return names;
}

inline std::string stack_text(const trace& source, thread_id thread = first_thread) {
  resolver code(source);
  return function_names(backtrace::of(code, thread));
}

}  // namespace bts::testing
