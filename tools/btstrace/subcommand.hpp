// SPDX-License-Identifier: MIT
// A subcommand is a class in a file of its own, which ends with one line such as
//
//   const registration<show_command> register_show("show", "Print the records of a trace");
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "options.hpp"

namespace bts::tool {

class subcommand {
 public:
  virtual ~subcommand() = default;

  // Binds options to members.
  virtual void declare(option_list& options) = 0;
  // Runs after the members were set. Returns the exit status.
  virtual int run() = 0;
  // The exit status when the command line is wrong, or the tool refuses to run.
  [[nodiscard]] virtual int usage_status() const { return 2; }
};

struct subcommand_entry {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<subcommand> (*make)();
};

inline std::vector<subcommand_entry>& subcommands() {
  static std::vector<subcommand_entry> entries;
  return entries;
}

template <typename Command>
struct registration {
  registration(std::string_view name, std::string_view summary) {
    subcommands().push_back({name, summary, []() -> std::unique_ptr<subcommand> {
                               return std::make_unique<Command>();
                             }});
  }
};

}  // namespace bts::tool
