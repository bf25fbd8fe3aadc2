// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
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

std::vector<std::string> words;

int run_subcommand() {
  using namespace bts::tool;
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

}  // namespace

int main(int argc, char** argv) {
  occupy_closed_standard_descriptors();
  survive_the_file_size_limit();
  words.assign(argv + std::min(argc, 1), argv + argc);

  // A low `ulimit -s` is meant for the program, and libdw alone needs some 150 KiB.
  constexpr std::size_t least_stack_bytes = 1 << 20;
  rlimit stack{};
  getrlimit(RLIMIT_STACK, &stack);
  if (stack.rlim_cur >= least_stack_bytes) return run_subcommand();
  std::vector<char> own_stack(least_stack_bytes);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = own_stack.data(), .ss_size = own_stack.size()};
  makecontext(&context, +[] { std::exit(run_subcommand()); }, 0);
  return setcontext(&context);
}
