// SPDX-License-Identifier: MIT
// How a thread gets code translated without stopping.
//
// A stop costs as much as translating a region, and they come in bursts. So a thread first leaves a
// question in its control block, and spins for a few microseconds. If the tracer is awake on
// another processor and takes the question, the thread waits on for the address at which to
// continue. Otherwise, or if that takes too long, it traps. A thread asks again only after an
// answer or a stop, so no answer can be meant for an earlier question.
#pragma once

#include "sources/translate/assembler.hpp"

namespace bts::translate {

enum class question : std::uint32_t {
  none,
  link,    // The subject is the offset of the stub that an unlinked branch has led to.
  target,  // The subject is the target of an indirect branch, which has no landing.
};

class mailbox {
 public:
  // Emits the routines that ask.
  void reset(assembler& out);
  // At a point that describes the branch.
  void emit_link_stub(assembler& out) const;
  // For a `searching` point.
  [[nodiscard]] offset ask_for_target() const { return ask_for_target_; }
  // The answer that makes the thread trap after all.
  [[nodiscard]] offset refusal(question asked) const {
    return asked == question::link ? link_refusal_ : target_refusal_;
  }

 private:
  offset ask_for_link_{};
  offset ask_for_target_{};
  offset link_refusal_{};
  offset target_refusal_{};
};

}  // namespace bts::translate
