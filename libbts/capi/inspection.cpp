// SPDX-License-Identifier: MIT
// Sessions for C: registers, memory, breakpoints and what is known of a thread.
#include "capi/session.hpp"

using namespace bts::capi;

namespace {

bts::result<bts::watch_kind> to_watch_kind(uint32_t kind) {
  return to_enum(kind, bts::watch_kind::access, "a kind of watchpoint");
}

}  // namespace

bts_error* bts_session_get_registers(bts_session* session, pid_t tid, user_regs_struct* registers) {
  return guarded([&]() -> status {
    *registers = BTS_TRY(session->value.get_registers(tid));
    return {};
  });
}

bts_error* bts_session_set_registers(bts_session* session, pid_t tid,
                                     const user_regs_struct* registers) {
  return guarded([&] { return session->value.set_registers(tid, *registers); });
}

bts_error* bts_session_get_vector_state(bts_session* session, pid_t tid, void* state,
                                        size_t capacity, size_t* size) {
  return guarded([&]() -> status {
    const bts::bytes whole = BTS_TRY(session->value.get_vector_state(tid));
    std::copy_n(whole.begin(), std::min(capacity, whole.size()), static_cast<uint8_t*>(state));
    *size = whole.size();
    return {};
  });
}

bts_error* bts_session_set_vector_state(bts_session* session, pid_t tid, const void* state,
                                        size_t size) {
  return guarded([&] {
    return session->value.set_vector_state(tid, {static_cast<const uint8_t*>(state), size});
  });
}

bts_error* bts_session_get_signal_info(bts_session* session, pid_t tid, void* info) {
  return guarded([&]() -> status {
    *static_cast<siginfo_t*>(info) = BTS_TRY(session->value.get_signal_info(tid));
    return {};
  });
}

bts_error* bts_session_set_signal_info(bts_session* session, pid_t tid, const void* info) {
  return guarded(
      [&] { return session->value.set_signal_info(tid, *static_cast<const siginfo_t*>(info)); });
}

bts_error* bts_session_read_memory(bts_session* session, pid_t tid, uint64_t address, void* data,
                                   size_t size, size_t* count) {
  *count = 0;
  return guarded([&]() -> status {
    *count = BTS_TRY(session->value.read_memory(tid, address, {static_cast<uint8_t*>(data), size}));
    return {};
  });
}

bts_error* bts_session_write_memory(bts_session* session, pid_t tid, uint64_t address,
                                    const void* data, size_t size) {
  return guarded([&] {
    return session->value.write_memory(tid, address, {static_cast<const uint8_t*>(data), size});
  });
}

bts_error* bts_session_add_breakpoint(bts_session* session, pid_t tid, uint64_t address) {
  return guarded([&] { return session->value.add_breakpoint(tid, address); });
}

bts_error* bts_session_remove_breakpoint(bts_session* session, pid_t tid, uint64_t address) {
  return guarded([&] { return session->value.remove_breakpoint(tid, address); });
}

bts_error* bts_session_add_watchpoint(bts_session* session, pid_t tid, uint64_t address,
                                      size_t size, uint32_t kind) {
  return guarded([&]() -> status {
    return session->value.add_watchpoint(tid, address, size, BTS_TRY(to_watch_kind(kind)));
  });
}

bts_error* bts_session_remove_watchpoint(bts_session* session, pid_t tid, uint64_t address,
                                         size_t size, uint32_t kind) {
  return guarded([&]() -> status {
    return session->value.remove_watchpoint(tid, address, size, BTS_TRY(to_watch_kind(kind)));
  });
}

bts_error* bts_session_mappings(const bts_session* session, pid_t tid, bts_mapping_visitor* visit,
                                void* context) {
  return guarded([&]() -> status {
    for (const auto& mapping : session->value.code_mappings(tid)) {
      const bts_mapping described = to_c(*mapping);
      if (!visit(&described, context)) break;
    }
    return {};
  });
}

bts_error* bts_session_find_thread(const bts_session* session, pid_t tid, uint32_t* thread) {
  return guarded([&]() -> status {
    const auto found = session->value.find_thread(tid);
    if (!found)
      return bts::make_error(bts::error_code::not_found,
                             "the session has no thread " + std::to_string(tid));
    *thread = static_cast<uint32_t>(found->id);
    return {};
  });
}

bts_error* bts_session_counters(const bts_session* session, uint32_t thread,
                                bts_counters* counters) {
  return guarded([&]() -> status {
    const auto counted = BTS_TRY(session->value.counters(bts::thread_id{thread}));
    return copy_out(bts_counters{.written = counted.written,
                                 .lost = counted.lost,
                                 .branches = counted.branches,
                                 .cpu_time_ns = counted.cpu_time_ns,
                                 .context_switches = counted.context_switches,
                                 .single_steps = counted.single_steps},
                    counters);
  });
}
