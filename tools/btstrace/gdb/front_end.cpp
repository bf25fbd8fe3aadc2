// SPDX-License-Identifier: MIT
#include "front_end.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/core.h>

#include "messages.hpp"

namespace bts::gdb {
namespace {

// Given before the user's own, which can undo them.
constexpr const char* early_settings[] = {
    "set sysroot /",  // The files are here, and need not come through the stub.
    "set record btrace bts buffer-size unlimited",
    "set remote hardware-watchpoint-length-limit 32",  // GDB single-steps for a longer one.
    "handle SIGCONT nostop noprint",  // The shell's `fg` sends it to the program too.
};

constexpr std::string_view socket_name = "socket";

// GDB ends a recording with its process, and has none for a child that it follows. So this starts
// one at each process's first stop, unless the user ends it; the stub has the history from the
// start.
//
// `run` has to start the program that an editor, or the command `file`, has named last.
//
// GDB 13 reads registers through the first inferior on a connection, even while it replays another,
// and so gets those of the present. It helps to take the inferiors that following has left empty
// off the connection, or failing that to make GDB read the registers again.
constexpr std::string_view python_hooks = R"(python
def _btstrace_connect_hooks():
    recorded = set()
    mixes_inferiors = gdb.VERSION.split(".")[0] in ("10", "11", "12", "13")

    def attempt(command):
        try:
            gdb.execute(command, to_string=True)
        except gdb.error:
            pass  # For one, the process may be recorded already.

    def on_stop(_event):
        inferior = gdb.selected_inferior()
        if inferior.pid != 0 and (inferior.num, inferior.pid) not in recorded:
            recorded.add((inferior.num, inferior.pid))
            attempt("record btrace bts")
            follows = (gdb.parameter("follow-fork-mode") == "child"
                       or gdb.parameter("follow-exec-mode") == "new")
            for other in gdb.inferiors() if mixes_inferiors and follows else ():
                if other.pid == 0 and other.num < inferior.num:
                    thread = gdb.selected_thread()
                    attempt("inferior %d" % other.num)
                    attempt("target native")
                    thread.switch()
        elif mixes_inferiors and len(gdb.inferiors()) > 1:
            attempt("maintenance flush register-cache")

    named = [gdb.current_progspace().filename if gdb.selected_inferior().pid != 0 else None]

    def follow_program(_event):
        program = gdb.current_progspace().filename
        if program and program != named[0]:
            named[0] = program
            attempt("set remote exec-file " + program)

    gdb.events.stop.connect(on_stop)
    gdb.events.new_objfile.connect(follow_program)
    follow_program(None)
    on_stop(None)

_btstrace_connect_hooks()
end
)";

// Without Python, the commands that make a process have to do. Under MI they return while the
// program runs, when no recording can start.
std::string command_hooks(bool is_under_mi) {
  std::string hooks = "if $_thread != 0\nrecord btrace bts\nend\n";
  if (is_under_mi) return hooks;
  for (const std::string command : {"run", "start", "starti", "attach"})
    hooks += "define hookpost-" + command + "\nif $_thread != 0\nrecord btrace bts\nend\nend\n";
  return hooks;
}

// Python defines the function $_regex.
std::string script_for_live_target(const std::string& socket, bool is_under_mi) {
  return fmt::format("target extended-remote {}\nif $_isvoid($_regex)\n{}else\n{}end\n", socket,
                     command_hooks(is_under_mi), python_hooks);
}

// Without extended mode GDB refuses `run` by itself, and there is no process to ask about at
// `quit`.
std::string script_for_saved_target(const std::string& socket) {
  return "define hook-quit\nset confirm off\nend\ntarget remote " + socket +
         "\nrecord btrace bts\n";
}

// GDB takes a long option with one dash or two, cut short anywhere after `shortest`, and with its
// value after '=' or in the next word. The last one counts.
std::string option_value(const std::vector<std::string>& options, std::string_view name,
                         std::string_view shortest) {
  std::string value;
  for (auto word = options.begin(); word != options.end(); ++word) {
    if (!word->starts_with('-')) continue;
    const std::size_t start = word->starts_with("--") ? 2 : 1;
    const std::size_t equals = word->find('=');
    const std::string given = word->substr(start, equals - start);
    if (!given.starts_with(shortest) || !name.starts_with(given)) continue;
    if (equals != std::string::npos)
      value = word->substr(equals + 1);
    else if (word + 1 != options.end())
      value = word[1];
  }
  return value;
}

}  // namespace

front_end::interface front_end::interface_of(const std::vector<std::string>& options) {
  const std::string interpreter = option_value(options, "interpreter", "i");
  if (interpreter == "dap") return interface::dap;
  return interpreter.starts_with("mi") ? interface::mi : interface::console;
}

std::vector<redirection> front_end::program_streams(const std::vector<std::string>& options) {
  using enum redirection::type;
  if (const std::string terminal = option_value(options, "tty", "t"); !terminal.empty())
    return {{STDIN_FILENO, read, terminal},
            {STDOUT_FILENO, append, terminal},
            {STDERR_FILENO, copy, "", STDOUT_FILENO}};
  if (interface_of(options) != interface::console)
    return {{STDIN_FILENO, read, "/dev/null"}, {STDOUT_FILENO, copy, "", STDERR_FILENO}};
  return {};
}

result<listener> front_end::listen() const {
  return listener::on_path(directory_.path_of(socket_name));
}

result<void> front_end::start(target_kind kind, const std::vector<std::string>& options,
                              const sigset_t& mask) {
  const std::string socket = directory_.path_of(socket_name);
  const std::string script = BTS_TRY(directory_.add_file(
      "connect.gdb",
      kind == target_kind::live
          ? script_for_live_target(socket, interface_of(options) != interface::console)
          : script_for_saved_target(socket)));
  std::vector<std::string> words{"gdb", "-x", script};
  for (const char* setting : early_settings) words.insert(words.end(), {"-iex", setting});
  words.insert(words.end(), options.begin(), options.end());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int failure = posix_spawnp(&pid_, "gdb", nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (failure == 0) return {};
  error explained = tool::system_failure("run gdb", failure);
  explained.remedy = "Install GDB, or put it in PATH.";
  return explained;
}

void front_end::take_status(pid_t pid, int wait_status) {
  if (pid == pid_) wait_status_ = wait_status;
}

bool front_end::has_exited() {
  if (int status = 0; !wait_status_ && waitpid(pid_, &status, WNOHANG) == pid_)
    wait_status_ = status;
  return wait_status_.has_value();
}

int front_end::wait(int signal) {
  int status = wait_status_.value_or(0);
  if (!wait_status_) {
    if (signal != 0) kill(pid_, signal);
    waitpid(pid_, &status, 0);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace bts::gdb
