// SPDX-License-Identifier: MIT
#include <bts/trigger.hpp>

#include "records/thread_evidence.hpp"

namespace bts {

std::shared_ptr<const fired_trigger> trigger_of(const trace& source) {
  std::shared_ptr<const fired_trigger> latest;
  for (const thread_info& thread : source.threads()) {
    const auto& own = evidence_of(source, thread.id).trigger;
    if (own && (!latest || own->number > latest->number)) latest = own;
  }
  return latest;
}

}  // namespace bts
