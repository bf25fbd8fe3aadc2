// SPDX-License-Identifier: MIT
// What the writers of all formats share: the output, the counts and the choice of a binary.
#pragma once

#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <fmt/core.h>

#include <bts/call_stack.hpp>
#include <bts/counts.hpp>
#include <bts/export_formats.hpp>

namespace bts::exporting {

// Instructions that ran one after another within one function, each as often as the others.
using executed_span = std::span<const instruction_count>;

class export_job {
 public:
  export_job(resolver& resolving, const export_options& given, const export_output& output,
             std::uint64_t size_limit)
      : code(resolving), options(given), max_bytes(size_limit), output_(&output) {}

  template <typename... Arguments>
  void print(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(buffer_), pattern, std::forward<Arguments>(arguments)...);
    if (buffer_.size() >= flush_size) flush();
  }
  [[nodiscard]] bool failed() const { return !status_; }
  // Tells of `loss`, which keeps the output within max_bytes.
  void warn_of_size(std::uint64_t whole_size, std::string_view loss);
  result<export_summary> finish();

  // Of the chosen threads. Warns of gaps.
  execution_counts count();
  // Visits the ranges that start in `only`, or in any module if that is null. A range that runs
  // from one function into the next is visited in parts. Warns of those whose code can't be had.
  void for_each_span(const execution_counts& counts, const module_info* only,
                     const std::function<void(const range_count&, executed_span)>& visit);
  // As walk_calls(). The places that the observer sees last only until the next walk.
  void walk(thread_id thread, call_observer& observer);
  // The function that holds the code; failing that, its file and offset, or its address. Raw text.
  // Equal labels are one object, which lasts as long as the job.
  const std::string& label_of(const place& where);
  // The module that export_options::binary names, or else the program. Its segments are known.
  result<const module_info*> choose_binary(const execution_counts& counts);

  resolver& code;
  const export_options& options;
  std::uint64_t max_bytes;  // UINT64_MAX if there is no limit.
  export_summary summary;

 private:
  static constexpr std::size_t flush_size = 1 << 16;
  void flush();

  const export_output* output_;
  std::string buffer_;
  result<void> status_;
  std::optional<resolver> walk_resolver_;
  std::unordered_set<std::string> labels_;
  std::unordered_map<const function_info*, const std::string*> function_labels_;
};

// The ELF address at which the first byte of the image is loaded. The segments must be known.
std::uint64_t image_base(const module_info& module);

result<void> write_perfetto(export_job& job, const export_limits& limits);
void write_folded(export_job& job);
void write_callgrind(export_job& job);
result<void> write_drcov(export_job& job);
// bolt, llvm-profgen and both forms of autofdo.
result<void> write_binary_profile(export_job& job);

}  // namespace bts::exporting
