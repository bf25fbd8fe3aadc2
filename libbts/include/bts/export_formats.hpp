// SPDX-License-Identifier: MIT
// A trace in the formats of other tools. docs/export.md describes each.
#pragma once

#include <cstdint>
#include <functional>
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
  // These three describe one binary.
  bolt,
  autofdo,
  llvm_profgen,
};

inline constexpr export_format all_export_formats[] = {
    export_format::perfetto,    export_format::folded, export_format::callgrind,
    export_format::drcov,       export_format::bolt,   export_format::autofdo,
    export_format::llvm_profgen};

// The enumerator's name; "llvm-profgen" for the last.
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

struct export_summary {
  std::string binary;                 // Its recorded path, if the output describes only one.
  std::vector<std::string> warnings;  // What the output leaves out.
};

// Takes the output piece by piece. It is not called again after it has failed.
using export_output = std::function<result<void>(std::string_view)>;

// Fails with the error of `output`; or, before any output, with not_found if the binary did not
// run in the trace or its file can't be had.
BTS_API result<export_summary> export_trace(resolver& code, const export_options& options,
                                            const export_output& output);

}  // namespace bts
