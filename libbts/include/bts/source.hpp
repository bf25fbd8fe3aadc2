// SPDX-License-Identifier: MIT
// The ways of filling a ring. All give the same branch records for the same run.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <bts/error.hpp>
#include <bts/export.h>

namespace bts {

// After `automatic`, the fastest comes first.
enum class source_kind : std::uint8_t { automatic, translate, hardware, trap, step };

inline constexpr source_kind all_sources[] = {source_kind::translate, source_kind::hardware,
                                              source_kind::trap, source_kind::step};

// "auto", "translate", "hardware", "trap" or "step".
BTS_API std::string_view name(source_kind source);
// Nothing unless `text` is one of those.
BTS_API std::optional<source_kind> parse_source(std::string_view text);

// Tries the source on a short-lived child process. The error says why it can't be used on this
// machine, and what would help; its codes are those of session::launch().
BTS_API result<void> probe(source_kind source);

}  // namespace bts
