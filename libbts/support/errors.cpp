// SPDX-License-Identifier: MIT
#include "support/errors.hpp"

#include <array>
#include <charconv>
#include <system_error>

namespace bts {
namespace {

error_code code_of(int number) {
  switch (number) {
    case EPERM:
    case EACCES:
      return error_code::permission_denied;
    case ENOENT:
    case ESRCH:
      return error_code::not_found;
    case EBUSY:
      return error_code::busy;
    default:
      return error_code::system;
  }
}

}  // namespace

std::string error::text() const {
  return remedy.empty() ? message : message + "; " + remedy;
}

error make_error(error_code code, std::string message, std::string remedy) {
  return {code, std::move(message), std::move(remedy), 0};
}

error errno_error(std::string_view action, int number) {
  const std::string cause = std::generic_category().message(number);
  return {code_of(number), std::string(action) + ": " + cause, {}, number};
}

bool is_shortage(const error& failure) {
  const int cause = failure.system_errno;
  return failure.code == error_code::system &&
         (cause == ENOMEM || cause == EMFILE || cause == ENFILE);
}

std::string hex(std::uint64_t value) {
  std::array<char, 18> text{'0', 'x'};
  return {text.data(), std::to_chars(&text[2], text.data() + text.size(), value, 16).ptr};
}

}  // namespace bts
