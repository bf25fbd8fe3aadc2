// SPDX-License-Identifier: MIT
// A trace in the formats of other tools. docs/export.md describes each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

enum class export_format : std::uint8_t {
  perfetto,
  folded,
  callgrind,
  drcov,
  // These five describe one binary.
  bolt,
  autofdo,
  llvm_profgen,
  autofdo_offsets,
  lcov,
};

inline constexpr export_format all_export_formats[] = {
    export_format::perfetto,     export_format::folded,
    export_format::callgrind,    export_format::drcov,
    export_format::bolt,         export_format::autofdo,
    export_format::llvm_profgen, export_format::autofdo_offsets,
    export_format::lcov};

// The enumerator's name, with "-" for "_".
BTS_API std::string_view name(export_format format);
// Nothing unless `text` is one of those.
BTS_API std::optional<export_format> parse_export_format(std::string_view text);

struct export_options {
  export_format format = export_format::perfetto;
  std::vector<thread_info> threads;
  // A file with the build id of a traced one, or a traced file's path or name. If it is empty,
  // drcov describes every file, and the formats for one binary describe the program. The
  // formats that show calls ignore it.
  std::string binary;
  std::vector<std::string> command;  // For formats that name it.
};

// Later versions may add fields at the end. Leave `size` as it is.
struct export_limits {
  std::size_t size = sizeof(export_limits);
  // About the most that perfetto and folded may take, which grow with the number and the depth of
  // calls; 0 for no limit. They leave out detail to fit, and export_summary says which.
  std::uint64_t max_bytes = std::uint64_t{64} << 20;

  // The rest is for perfetto, and 0 sets no limit. Times count from first_time().
  std::uint64_t from_ns = 0;
  std::uint64_t to_ns = 0;
  std::uint64_t least_duration_ns = 0;
  std::uint64_t max_depth = 0;  // Of calls. System calls are kept at any depth.
};

struct export_summary {
  std::string binary;                 // Its recorded path, if the output describes only one.
  std::vector<std::string> warnings;  // What the output leaves out.
};

// Takes the output piece by piece. It is not called again after it has failed.
using export_output = std::function<result<void>(std::string_view)>;

// Fails with the error of `output`; or, before any output, with not_found if the binary did not
// run in the trace or its file can't be had, or if `limits` asks for times that the trace does not
// have; and with invalid_argument if their range ends before it begins.
BTS_API result<export_summary> export_trace(resolver& code, const export_options& options,
                                            const export_output& output,
                                            const export_limits& limits);
// With no limits.
BTS_API result<export_summary> export_trace(resolver& code, const export_options& options,
                                            const export_output& output);

// Adds up the coverage of several traces, which need not be open at the same time.
class BTS_API lcov_report {
 public:
  lcov_report();
  lcov_report(lcov_report&&) noexcept;
  lcov_report& operator=(lcov_report&&) noexcept;
  ~lcov_report();

  // Ignores export_options::format. Fails with not_found, and adds nothing, if the binary did not
  // run in the trace, can't be had or has no source lines.
  result<export_summary> add(resolver& code, const export_options& options);
  // Fails with the error of `output`.
  [[nodiscard]] result<void> write(const export_output& output) const;

 private:
  struct BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
