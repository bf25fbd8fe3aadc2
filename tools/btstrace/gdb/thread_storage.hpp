// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "inferior.hpp"

namespace bts::gdb {

// Finds thread-local variables in one process, with glibc's libthread_db. That needs the addresses
// of some of the program's symbols, which GDB offers whenever it has loaded a file.
class thread_storage {
 public:
  // As inferior::learn_symbol(). Ignores a name that was not asked for.
  std::string_view learn(const request::symbol& answer);

  // `link_map` names the variable's module; it is 0 in a static program.
  result<std::uint64_t> address_of(inferior& target, thread_ref which, std::uint64_t link_map,
                                   std::uint64_t offset) const;

 private:
  std::map<std::string, std::uint64_t, std::less<>> symbols_;
};

}  // namespace bts::gdb
