// SPDX-License-Identifier: MIT
#include <bts/session.hpp>

#include "support/errors.hpp"

namespace bts {

// The subject is a copy of the calling program, which is stepped to its first branch and killed.
result<void> probe(source_kind source) {
  constexpr int most_steps = 1000;
  session trial =
      BTS_TRY(session::launch({{"/proc/self/exe"}}, {.source = source, .ring_records = 256}));
  for (int steps = 0; steps < most_steps && !trial.finished(); ++steps) {
    BTS_TRY(trial.step(trial.pid()));
    const stop stopped = BTS_TRY(trial.wait());
    for (const record made : trial.records(stopped.thread)) {
      if (made.is_branch()) return {};
    }
  }
  return make_error(error_code::unsupported,
                    "the " + std::string(name(source)) + " source starts, but records no branch");
}

}  // namespace bts
