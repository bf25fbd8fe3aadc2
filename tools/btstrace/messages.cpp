// SPDX-License-Identifier: MIT
#include "messages.hpp"

#include <cstdio>
#include <cstring>

#include <bts/escape.hpp>

namespace bts::tool {

void say(std::string_view text) {
  std::fputs(("btstrace: " + printable(text) + "\n").c_str(), stderr);
}

void warn(std::string_view text) {
  say("warning: " + std::string(text));
}

int fail(const error& failure, int exit_status) {
  say(failure.text());
  return exit_status;
}

error system_failure(std::string_view action, int number) {
  return {error_code::system, std::string(action) + ": " + std::strerror(number), {}, number};
}

}  // namespace bts::tool
