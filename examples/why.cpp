// SPDX-License-Identifier: MIT
// A debugger that asks "why did this thread stop?" at the program's first signal.
//
//   why PROGRAM [ARG...]
#include <csignal>
#include <iostream>

#include <bts/diagnosis.hpp>
#include <bts/session.hpp>

namespace {

bts::result<void> explain(bts::session& session, const bts::stop& stop) {
  const siginfo_t info = BTS_TRY(session.get_signal_info(stop.tid));
  const bts::signal_delivered pending{
      .number = stop.signal,
      .code = info.si_code,
      .fault_address = reinterpret_cast<std::uintptr_t>(info.si_addr),
      .pc = BTS_TRY(session.get_registers(stop.tid)).rip};

  session.checkpoint();  // Saves the stack, so that it can be unwound beyond the history.
  bts::resolver code(session);
  const bts::diagnosis why = bts::diagnosis::of(code, stop.thread, pending);

  std::cout << name(why.kind()) << '\n';
  for (const bts::clue* clue : why.clues())
    if (clue->at && clue->at->function)
      std::cout << "  " << name(clue->role) << ": " << clue->at->function->name << '\n';
  return {};
}

bts::result<void> run(const bts::command& program) {
  bts::session session = BTS_TRY(bts::session::launch(program));
  BTS_TRY(session.resume_all());
  while (!session.finished()) {
    const bts::stop stop = BTS_TRY(session.wait());
    if (stop.reason == bts::stop_reason::signal) {
      BTS_TRY(explain(session, stop));
      return session.kill(session.pid());
    }
    if (stop.reason != bts::stop_reason::exited) BTS_TRY(session.resume(stop.tid));
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const bts::result<void> ran = run({{argv + 1, argv + argc}});
  if (!ran) std::cerr << "why: " << ran.error().text() << '\n';
  return ran ? 0 : 1;
}
