// SPDX-License-Identifier: MIT
// Finds out whether a source works by tracing a small program to its end.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include <bts/session.hpp>

#include "support/errors.hpp"
#include "x86/registers.hpp"
#include "x86/trial_program.hpp"

namespace bts {
namespace {

// The trial takes milliseconds. This is for a sandbox in which it would never end.
constexpr std::chrono::seconds trial_patience(20);

error trial_failure(source_kind source, const std::string& symptom) {
  return make_error(error_code::unsupported,
                    "the " + std::string(name(source)) + " source starts, but " + symptom);
}

// Returns the stop at which the program has exited.
result<stop> run_trial(session& trial) {
  const auto deadline = std::chrono::steady_clock::now() + trial_patience;
  BTS_TRY(trial.resume_all());
  while (std::chrono::steady_clock::now() < deadline) {
    const std::optional<stop> stopped = BTS_TRY(trial.poll());
    if (!stopped) {
      usleep(100);
    } else if (stopped->reason != stop_reason::exited) {
      BTS_TRY(trial.resume(stopped->tid, stopped->signal));
    } else if (stopped->tid == trial.pid()) {
      return *stopped;
    }
  }
  return trial_failure(trial.source(), "a program does not get to its end");
}

}  // namespace

// No file is sure to exist but the caller's own, which must not run a second time. So that is
// launched, and the trial program is written over its first instructions.
result<void> probe(source_kind source) {
  std::string loss;
  session_options options{.source = source, .ring_records = 256};
  options.on_notice = [&loss](const notice& said) {
    if (said.severity == notice::level::failure && loss.empty()) loss = said.text;
  };
  session trial = BTS_TRY(session::launch({{"/proc/self/exe"}}, options));
  const std::uint64_t entry = program_counter(BTS_TRY(trial.get_registers(trial.pid())));
  BTS_TRY(trial.write_memory(trial.pid(), entry, trial_program::code));
  const stop end = BTS_TRY(run_trial(trial));

  if (!loss.empty()) return trial_failure(trial.source(), loss);
  if (end.wait_status != W_EXITCODE(trial_program::exit_status, 0))
    return trial_failure(trial.source(), "a program does not end as it should");
  const history made = trial.records(end.thread);
  if (made.size() != trial_program::branches || !std::ranges::all_of(made, &record::is_branch))
    return trial_failure(trial.source(), "does not record a program's branches");
  return {};
}

}  // namespace bts
