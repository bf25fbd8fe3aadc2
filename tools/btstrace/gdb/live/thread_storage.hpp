// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <bts/session.hpp>

namespace bts::gdb {

// Finds thread-local variables in one process, with glibc's libthread_db. That needs the addresses
// of some of the program's symbols, which GDB offers whenever it has loaded a file.
class thread_storage {
 public:
  // The next symbol to ask for after `previous`; the first if that is empty; empty at the end.
  [[nodiscard]] static std::string_view next_symbol(std::string_view previous);
  // Ignores a name that was not asked for.
  void learn(const std::string& name, std::optional<std::uint64_t> address);

  // `link_map` names the variable's module; it is 0 in a static program.
  result<std::uint64_t> address_of(session& owner, pid_t pid, pid_t tid, std::uint64_t link_map,
                                   std::uint64_t offset) const;

 private:
  std::map<std::string, std::uint64_t, std::less<>> symbols_;
};

}  // namespace bts::gdb
