// SPDX-License-Identifier: MIT
// How the views name things. All results are printable.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <bts/evidence.hpp>
#include <bts/resolver.hpp>

namespace bts::tool {

// From here on, name_text() shortens nothing.
void use_full_names();
// A function's name, short enough for a terminal.
std::string name_text(std::string_view name);

std::string address_text(std::uint64_t address);
// "1 call", "2 calls".
std::string count_text(std::uint64_t count, std::string_view one, std::string_view many = {});
// "SIGSEGV".
std::string signal_text(int number);
// "ENOENT".
std::string errno_text(int number);
// "openat".
std::string system_call_text(int number, bool is_32_bit);
std::string system_call_text(const failed_call& call);
// "exited with status 1", "was killed by SIGKILL".
std::string wait_status_text(int wait_status);
// "thread 812 (host)", with its process if it is not the main thread of that.
std::string thread_text(const thread_info& thread);
// "call", or "call*" if it is indirect.
std::string_view kind_text(branch_kind kind);

// "libc.so.6+0x2724a"; the plain address if no file holds it.
std::string offset_text(const place& where);
// The function that holds the code; failing that, offset_text().
std::string function_text(const place& where);
// "host.c:5".
std::string line_text(const source_frame& frame);
// The innermost line; failing that, offset_text().
std::string location_text(resolver& code, const place& where);
// "fire (host.c:5)", by the innermost inlined function, or by one further out.
std::string place_text(resolver& code, const place& where, std::size_t inline_depth = 0);
// function_text() of a branch's target, which may have held no code at `sequence`.
std::string entry_text(resolver& code, thread_id thread, sequence_number sequence,
                       const place& target);

std::string event_text(resolver& code, thread_id thread, const event& happened);
// Of a record that is no branch.
std::string record_text(const record& entry);

bool is_tail_call(const resolved_branch& taken);

}  // namespace bts::tool
