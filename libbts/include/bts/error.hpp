// SPDX-License-Identifier: MIT
// Errors are values. The library never prints or exits, and throws only std::bad_alloc.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

#include <bts/export.h>

namespace bts {

enum class error_code {
  system = 1,         // A system call failed; see error::system_errno.
  invalid_argument,   // The call makes no sense as given.
  permission_denied,  // A privilege is missing.
  unsupported,        // This machine or this program rules the request out.
  busy,               // Somebody else holds what is needed.
  limit_exceeded,     // A stated limit or a resource limit is in the way.
  not_found,          // No such thread, process, file or address.
  not_stopped,        // The call needs a stopped thread.
  cannot_execute,     // launch(): the program could not be run; see error::system_errno.
  bad_format,         // A file is not what it should be.
};

struct BTS_API error {
  error_code code = error_code::system;
  std::string message;   // What failed, and why.
  std::string remedy;    // What to try next. May be empty.
  int system_errno = 0;  // 0 unless a system call is behind the failure.

  // The message, followed by the remedy if there is one.
  [[nodiscard]] std::string text() const;
};

// A value or the error that stands in its place. Only the one that is there may be accessed.
template <typename T>
class [[nodiscard]] result {
 public:
  template <typename U = T>
    requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, result>)
  result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  result(bts::error failure) : state_(std::in_place_index<1>, std::move(failure)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  [[nodiscard]] const bts::error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, bts::error> state_;
};

template <>
class [[nodiscard]] result<void> {
 public:
  result() = default;
  result(bts::error failure) : failure_(std::move(failure)) {}

  explicit operator bool() const { return !failure_; }
  void operator*() const {}
  [[nodiscard]] const bts::error& error() const { return *failure_; }

 private:
  std::optional<bts::error> failure_;
};

}  // namespace bts

// Yields the value of a bts::result, or returns its error from the enclosing function.
#define BTS_TRY(...)                                    \
  __extension__({                                       \
    auto&& bts_try_result = (__VA_ARGS__);              \
    if (!bts_try_result) return bts_try_result.error(); \
    *std::move(bts_try_result);                         \
  })
