// SPDX-License-Identifier: MIT
// Tells the program's own code from what languages, their libraries and well-known programs run on
// its behalf. All knowledge of their names is in machinery.cpp.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <bts/diagnosis.hpp>

namespace bts {

// The name of the function that holds a place, without "@plt" and with a cold part counted in.
// Empty if there is none.
std::string_view name_at(const place& where);

// What it means that a function is on the stack of a thread that has ended: `assertion` for
// __assert_fail, `signal` for raise, `exit` for exit, and `none` for most.
cause_kind failure_announced_by(const place& where);

// The index among its source frames of the innermost that is the program's own; nothing if all of
// the code there belongs to a runtime or a standard library.
std::optional<std::size_t> own_inline_depth(resolver& code, const place& where);

// The innermost frame of the program's own in the last backtrace that Rust's or Go's runtime has
// printed in `text`.
std::optional<source_frame> own_frame_in_panic_text(std::string_view text);

// Whether the code is the C library's that calls main.
bool starts_main(const place& where);
bool is_dynamic_linker(const place& where);
// Whether the code is from a library that was installed with the system.
bool is_installed_library(const place& where);

// ThreadSanitizer lets a program run on after a report, and gives it a failing status as it exits.
bool fails_for_earlier_report(const place& where);

// The functions through which every exception and every Rust panic passes, at its two ends.
bool throws_exception(const place& where);
bool catches_exception(const place& where);
// Go's handler makes the faulting code call this.
bool turns_fault_into_panic(const place& where);

}  // namespace bts
