// SPDX-License-Identifier: MIT
// Crossing from C to C++ and back: errors, sized structs, enumerations and lists of strings.
#pragma once

#include <cxxabi.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <string>
#include <vector>

#include <bts/bts.h>
#include <bts/trace_file.hpp>

#include "support/errors.hpp"

struct bts_error {
  bts::error value;
};

struct bts_trace {
  const bts::trace* value;
};

struct bts_writer {
  bts::trace_writer value;
};

namespace bts::capi {

using status = result<void>;

// Gives one static error if it cannot allocate.
bts_error* to_c(const status& outcome) noexcept;
// The error for the exception that is being handled.
bts_error* from_current_exception() noexcept;

// Runs the body of a C call, so that no exception reaches the caller, not even a callback's.
template <typename Body>
bts_error* guarded(Body body) {
  try {
    return to_c(body());
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled, and glibc aborts if that is stopped.
  } catch (...) {
    return from_current_exception();
  }
}

status check_size(std::size_t size);
status check_tail(const void* sized, std::size_t size, std::size_t known);

// Reads a struct from a caller whose version of it may be older or newer than ours.
template <typename Sized>
result<Sized> copy_in(const Sized* theirs) {
  BTS_TRY(check_size(theirs->size));
  BTS_TRY(check_tail(theirs, theirs->size, sizeof(Sized)));
  Sized ours{};
  std::memcpy(&ours, theirs, std::min(theirs->size, sizeof ours));
  return ours;
}

template <typename Sized>
status copy_out(Sized ours, Sized* theirs) {
  BTS_TRY(check_size(theirs->size));
  ours.size = theirs->size;
  std::memset(theirs, 0, ours.size);
  std::memcpy(theirs, &ours, std::min(ours.size, sizeof ours));
  return {};
}

// For enumerations that run from 0 to `last`.
template <typename Enum>
result<Enum> to_enum(std::uint32_t value, Enum last, const char* what) {
  if (value <= static_cast<std::uint32_t>(last)) return static_cast<Enum>(value);
  return make_error(error_code::invalid_argument, std::to_string(value) + " is not " + what);
}

result<source_kind> to_source(std::uint32_t value);
std::vector<std::string> to_strings(const char* const* list);
bts_mapping to_c(const code_mapping& mapping);

}  // namespace bts::capi
