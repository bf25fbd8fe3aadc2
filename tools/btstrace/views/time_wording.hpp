// SPDX-License-Identifier: MIT
// How the views speak of time.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <bts/durations.hpp>

#include "views/output.hpp"

namespace bts::tool {

inline constexpr std::string_view no_times_text = "the trace has no time marks";

// "850 ns", "12.3 ms", "4.20 s".
std::string duration_text(std::uint64_t ns);
// "0.012345": the seconds since `origin_ns`.
std::string clock_text(std::uint64_t time_ns, std::uint64_t origin_ns);
// "12.3 ms (2.10 ms running, 10.2 ms waiting)", or "2.10 ms running" if there was no waiting. It
// begins with ~ if the doubt is more than a tenth.
std::string time_text(const time_spent& time, std::uint64_t doubt_ns = 0);
// "12.3 ms: 2.10 ms running, 10.0 ms in system calls, 200 us stopped".
std::string activities_text(const time_spent& time);
// A sentence on how exact times are, given longest_unmarked_ns(); or those of all the records of
// these threads.
std::string interpolation_text(std::uint64_t longest_unmarked_ns);
std::string exactness_text(const trace& source, std::span<const thread_info> threads);

// Two tables: the callees that took most of the time, and the system calls. `code` is the resolver
// that `found` was made with.
void print_breakdown(resolver& code, thread_id thread, const time_breakdown& found, output& out);
// The same as one object. docs/views.md has the schema.
std::string breakdown_json(const time_breakdown& found);

}  // namespace bts::tool
