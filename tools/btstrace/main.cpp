// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <new>
#include <string>
#include <vector>

#include "command_line.hpp"
#include "messages.hpp"
#include "privileges.hpp"
#include "subcommand.hpp"

namespace {

// Otherwise a trace file could get the number, and messages would be written into it. A launched
// program still finds them closed, and writing to one still fails.
void occupy_closed_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd)
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
}

// A write beyond `ulimit -f` then fails, and is reported. Ignoring the signal would do that too,
// but a launched program would inherit it, while exec takes a handler away.
void survive_the_file_size_limit() {
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace bts::tool;

  occupy_closed_standard_descriptors();
  survive_the_file_size_limit();
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const auto entry =
      std::ranges::find(subcommands(), words.empty() ? "" : words[0], &subcommand_entry::name);
  if (entry == subcommands().end()) return command_line::parse_without_subcommand(words);

  const auto command = entry->make();
  if (const auto allowed = refuse_borrowed_privileges(); !allowed)
    return fail(allowed.error(), command->usage_status());
  allow_tracing_of_children();
  command_line line(*entry, *command);
  if (const auto status = line.parse({words.begin() + 1, words.end()})) return *status;
  try {
    return command->run();
  } catch (const std::bad_alloc&) {
    say("out of memory");
    return command->usage_status();
  }
}
