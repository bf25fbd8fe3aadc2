// SPDX-License-Identifier: MIT
#include "views/view_command.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "messages.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

result<std::string> existing_directory(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return system_failure("'" + path + "'", errno);
  if (!S_ISDIR(status.st_mode)) return system_failure("'" + path + "'", ENOTDIR);
  return path;
}

}  // namespace

result<std::vector<thread_info>> choose_threads(const trace& source, std::optional<pid_t> tid) {
  constexpr std::size_t most_listed = 12;
  std::vector<thread_info> threads = source.threads();
  if (!tid) return threads;
  std::string known;
  for (std::size_t index = 0; index < std::min(threads.size(), most_listed); ++index)
    known += (index > 0 ? ", " : "") + std::to_string(threads[index].tid);
  if (threads.size() > most_listed) known += " and more";
  std::erase_if(threads, [&](const thread_info& thread) { return thread.tid != *tid; });
  if (threads.empty())
    return error{error_code::not_found, "the trace has no thread " + std::to_string(*tid),
                 known.empty() ? "" : "it has " + known};
  return threads;
}

void declare_symbol_options(option_list& options, symbol_options& target) {
  const auto set_root = [&target](const std::string& path) -> result<void> {
    target.sysroot = BTS_TRY(existing_directory(path));
    return {};
  };
  const auto add_directory = [&target](const std::string& path) -> result<void> {
    target.debug_directories.push_back(BTS_TRY(existing_directory(path)));
    return {};
  };
  options.value("--sysroot", "DIR", set_root, "Look for the traced machine's files under DIR");
  options.value("--debug-dir", "DIR", add_directory, "Look for binaries and debug files in DIR too")
      .repeatable();
  options.flag("--debuginfod", target.use_debuginfod, "Fetch missing files from $DEBUGINFOD_URLS");
}

void view_command::declare(option_list& options) {
  options.positional("FILE", path_, "The trace");
  options.id("--thread", "TID", tid_, "Only this thread");
  declare_own(options);
  declare_symbol_options(options, symbols_);
  options.choice("--color", {"auto", "always", "never"}, colour_, "When to use colours");
  options.flag("--full-names", full_names_, "Don't shorten C++ and Rust names");
  options.flag("--no-pager", no_pager_, "Write straight to the terminal");
}

int view_command::run() {
  const result<trace_file> file = trace_file::open(path_);
  if (!file) return fail(file.error());
  result<std::vector<thread_info>> threads = choose_threads(*file, tid_);
  if (!threads) return fail(threads.error());
  symbols_.jit_map = [&file](pid_t pid) { return file->jit_map(pid); };
  resolver code(*file, symbols_);

  if (full_names_) use_full_names();
  const bool coloured = colour_ == "always" || (colour_ == "auto" && takes_colour(stdout));
  output out(stdout, coloured && is_for_people());
  if (!no_pager_ && is_for_people() && isatty(STDOUT_FILENO)) out.start_pager();
  view_context view{*file, code, *std::move(threads), tid_.has_value(), out};
  const int status = print(view);
  const result<void> written = out.finish();

  for (const std::string& text : file->run().failures) warn(text);
  for (const std::string& text : file->damage()) warn(text);
  for (const std::string& text : code.warnings()) warn(text);
  return written ? status : fail(written.error());
}

}  // namespace bts::tool
