// SPDX-License-Identifier: MIT
#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "command_line.hpp"
#include "messages.hpp"
#include "privileges.hpp"
#include "subcommand.hpp"

int main(int argc, char** argv) {
  using namespace bts::tool;

  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const auto entry =
      std::ranges::find(subcommands(), words.empty() ? "" : words[0], &subcommand_entry::name);
  if (entry == subcommands().end()) return command_line::parse_without_subcommand(words);

  const auto command = entry->make();
  if (const auto allowed = refuse_borrowed_privileges(); !allowed)
    return fail(allowed.error(), command->usage_status());
  command_line line(*entry, *command);
  if (const auto status = line.parse({words.begin() + 1, words.end()})) return *status;
  try {
    return command->run();
  } catch (const std::bad_alloc&) {
    say("out of memory");
    return command->usage_status();
  }
}
