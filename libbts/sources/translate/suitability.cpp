// SPDX-License-Identifier: MIT
#include "sources/translate/suitability.hpp"

#include "sources/translate/shared_memory.hpp"
#include "support/errors.hpp"

namespace bts::translate {

error refusal(const traced_thread& thread, error cause) {
  if (thread.task.was_killed() || is_shortage(cause)) return cause;
  cause.code = error_code::unsupported;
  cause.message = "the translate source can't trace " + thread.info.name + ": " + cause.message;
  if (cause.remedy.empty()) cause.remedy = "use another source";
  return cause;
}

result<void> check_suitable(const traced_thread& thread, bool has_arena) {
  if (thread.task.is_32_bit()) return make_error(error_code::unsupported, "it is a 32-bit program");
  if (proc_status(thread.task.tid()).text("x86_Thread_features").find("shstk") !=
      std::string_view::npos) {
    return make_error(error_code::unsupported, "it uses a shadow stack");
  }
  if (!has_arena && !may_share_memory(thread)) {
    return make_error(error_code::unsupported, "its seccomp filter may forbid memfd_create");
  }
  return {};
}

}  // namespace bts::translate
