// SPDX-License-Identifier: MIT
// A thread's times and system calls for C.
#include <algorithm>
#include <span>
#include <string>

#include <bts/system_calls.hpp>
#include <bts/time.hpp>

#include "capi/boundary.hpp"

struct bts_times {
  bts::thread_times value;
};

using namespace bts::capi;

bts_error* bts_times_open(const bts_trace* trace, uint32_t thread, bts_times** times) {
  *times = nullptr;
  return guarded([&]() -> status {
    bts::thread_times found = bts::times_of(*trace->value, bts::thread_id{thread});
    if (found.empty())
      return bts::make_error(bts::error_code::not_found,
                             "the trace has no times for thread " + std::to_string(thread));
    *times = new bts_times{std::move(found)};
    return {};
  });
}

void bts_times_free(bts_times* times) {
  delete times;
}

bts_error* bts_times_read(const bts_times* times, uint64_t sequence, int64_t step,
                          bts_moment* moments, size_t count) {
  return guarded([&]() -> status {
    for (bts_moment& out : std::span(moments, count)) {
      const bts::moment made = times->value.time_of(sequence);
      out = {made.ns, made.earliest_ns, made.latest_ns};
      sequence += static_cast<uint64_t>(step);
    }
    return {};
  });
}

bts_error* bts_times_sequence_at(const bts_times* times, uint64_t time_ns, uint64_t* sequence) {
  return guarded([&]() -> status {
    *sequence = times->value.sequence_at(time_ns);
    return {};
  });
}

bts_error* bts_times_spent(const bts_times* times, uint64_t first, uint64_t last,
                           bts_time_spent* spent) {
  return guarded([&]() -> status {
    if (last < first)
      return bts::make_error(
          bts::error_code::invalid_argument,
          "record " + std::to_string(last) + " comes before record " + std::to_string(first));
    const bts::time_spent between =
        times->value.spent_until(last) - times->value.spent_until(first);
    return copy_out(bts_time_spent{.running_ns = between.running_ns,
                                   .system_call_ns = between.system_call_ns,
                                   .stopped_ns = between.stopped_ns,
                                   .stalled_ns = between.stalled_ns},
                    spent);
  });
}

bts_error* bts_times_system_calls(const bts_times* times, uint64_t first, uint64_t end,
                                  bts_system_call_visitor* visit, void* context) {
  return guarded([&]() -> status {
    for (const bts::timed_syscall& call :
         times->value.system_calls({first, std::max(first, end)})) {
      const std::string name(bts::system_call_name(call.number, call.is_32_bit));
      bts_system_call described{.size = sizeof described,
                                .sequence = call.sequence,
                                .start_ns = call.start_ns,
                                .end_ns = call.end_ns,
                                .result = call.result,
                                .name = name.c_str(),
                                .number = call.number,
                                .is_32_bit = call.is_32_bit,
                                .has_returned = call.has_returned};
      std::ranges::copy(call.arguments, described.arguments);
      if (!visit(&described, context)) break;
    }
    return {};
  });
}
