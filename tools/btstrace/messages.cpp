// SPDX-License-Identifier: MIT
#include "messages.hpp"

#include <cstdio>
#include <cstring>

namespace bts::tool {

void say(std::string_view text) {
  std::string line = "btstrace: ";
  for (const char byte : text) line += static_cast<unsigned char>(byte) < ' ' ? '?' : byte;
  line += '\n';
  std::fputs(line.c_str(), stderr);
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
