// SPDX-License-Identifier: MIT
// What the writers of all formats share.
#pragma once

#include <iterator>
#include <string>
#include <vector>

#include <fmt/core.h>

#include <bts/counts.hpp>
#include <bts/export_formats.hpp>

namespace bts::exporting {

class export_job {
 public:
  export_job(resolver& resolving, const export_options& given, const export_output& output)
      : code(resolving), options(given), output_(&output) {}

  template <typename... Arguments>
  void print(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(buffer_), pattern, std::forward<Arguments>(arguments)...);
    if (buffer_.size() >= flush_size) flush();
  }
  [[nodiscard]] bool failed() const { return !status_; }
  result<export_summary> finish();

  // Of the chosen threads. Warns of gaps.
  execution_counts count();

  resolver& code;
  const export_options& options;
  export_summary summary;

 private:
  static constexpr std::size_t flush_size = 1 << 16;
  void flush();

  const export_output* output_;
  std::string buffer_;
  result<void> status_;
};

// The function that holds the code; failing that, its file and offset, or its address. Raw text.
std::string function_label(const place& where);

void write_perfetto(export_job& job);
void write_folded(export_job& job);
void write_callgrind(export_job& job);
result<void> write_drcov(export_job& job);
// bolt, autofdo and llvm-profgen.
result<void> write_binary_profile(export_job& job);

}  // namespace bts::exporting
