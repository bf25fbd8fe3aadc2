// SPDX-License-Identifier: MIT
// Histories, threads, events and timelines for C.
#include <algorithm>
#include <span>

#include <bts/timeline.hpp>

#include "capi/boundary.hpp"

struct bts_history {
  bts::history value;
};

namespace bts::capi {
namespace {

bts_record describe_record(const record& held, sequence_number sequence) {
  bts_record out{.sequence = sequence, .type = static_cast<std::uint8_t>(held.type())};
  if (const auto taken = held.as_branch()) {
    out.from = taken->from;
    out.to = taken->to;
    out.branch_kind = static_cast<std::uint8_t>(taken->kind);
  } else if (const auto change = held.as_schedule()) {
    out.time_ns = change->time_ns;
    out.exact_place = change->exact_place;
  } else if (const auto missing = held.as_gap()) {
    out.gap_reason = static_cast<std::uint8_t>(missing->reason);
  }
  return out;
}

// The result points into the event, and into the describer.
struct event_describer {
  bts_mapping mapping{};

  bts_event describe(const event& happened) {
    bts_event described = std::visit(*this, happened.what);
    described.size = sizeof described;
    described.sequence = happened.sequence;
    return described;
  }

  bts_event operator()(const thread_started& e) const {
    return {.type = BTS_EVENT_THREAD_STARTED, .tid = e.parent_tid, .to = e.pc};
  }
  bts_event operator()(const thread_ended& e) const {
    return {.type = BTS_EVENT_THREAD_ENDED,
            .from = e.pc,
            .wait_status = e.wait_status,
            .detached = e.detached,
            .ended_process = e.ended_process};
  }
  bts_event operator()(const signal_delivered& e) const {
    return {.type = BTS_EVENT_SIGNAL_DELIVERED,
            .from = e.pc,
            .to = e.handler,
            .fault_address = e.fault_address,
            .crash_registers = e.crash ? &e.crash->regs : nullptr,
            .signal = e.number,
            .signal_code = e.code};
  }
  bts_event operator()(const signal_returned& e) const {
    return {.type = BTS_EVENT_SIGNAL_RETURNED, .from = e.from, .to = e.to};
  }
  bts_event operator()(const pc_moved& e) const {
    return {.type = BTS_EVENT_PC_MOVED, .from = e.from, .to = e.to};
  }
  bts_event operator()(const rseq_aborted& e) const {
    return {.type = BTS_EVENT_RSEQ_ABORTED, .from = e.from, .to = e.to};
  }
  bts_event operator()(const program_executed& e) const {
    return {.type = BTS_EVENT_PROGRAM_EXECUTED,
            .to = e.pc,
            .path = e.path.c_str(),
            .is_32_bit = e.is_32_bit};
  }
  bts_event operator()(const code_mapped& e) {
    mapping = to_c(*e.mapping);
    return {.type = BTS_EVENT_CODE_MAPPED,
            .start = mapping.start,
            .end = mapping.end,
            .uncertain_since = e.uncertain_since,
            .mapping = &mapping};
  }
  bts_event operator()(const code_unmapped& e) const {
    return {.type = BTS_EVENT_CODE_UNMAPPED,
            .tid = e.by_tid,
            .start = e.start,
            .end = e.end,
            .uncertain_since = e.uncertain_since};
  }
  bts_event operator()(const code_saved& e) const {
    return {.type = BTS_EVENT_CODE_SAVED,
            .start = e.copy->address,
            .end = e.copy->address + e.copy->contents.size(),
            .uncertain_since = e.uncertain_since,
            .code = e.copy->contents.data(),
            .since_mapped = e.since_mapped};
  }
};

}  // namespace

bts_mapping to_c(const code_mapping& mapping) {
  return {.size = sizeof(bts_mapping),
          .start = mapping.start,
          .end = mapping.end,
          .file_offset = mapping.file_offset,
          .image_offset = mapping.image_offset,
          .path = mapping.path.c_str(),
          .build_id = mapping.build_id.data(),
          .build_id_size = mapping.build_id.size(),
          .has_file = mapping.has_file,
          .code_checksum = mapping.code_checksum};
}

}  // namespace bts::capi

using namespace bts::capi;

bts_error* bts_history_open(const bts_trace* trace, uint32_t thread, bts_history** history) {
  *history = nullptr;
  return guarded([&]() -> status {
    *history = new bts_history{trace->value->records(bts::thread_id{thread})};
    return {};
  });
}

void bts_history_free(bts_history* history) {
  delete history;
}

uint64_t bts_history_size(const bts_history* history) {
  return history->value.size();
}

uint64_t bts_history_oldest(const bts_history* history) {
  return history->value.range().oldest;
}

bts_error* bts_history_read(const bts_history* history, uint64_t index, bts_record* records,
                            size_t capacity, size_t* count) {
  return bts_history_read_every(history, index, 1, records, capacity, count);
}

bts_error* bts_history_read_every(const bts_history* history, uint64_t index, int64_t step,
                                  bts_record* records, size_t capacity, size_t* count) {
  *count = 0;
  return guarded([&]() -> status {
    if (step == 0) return bts::make_error(bts::error_code::invalid_argument, "the step is 0");
    const bts::history& held = history->value;
    if (index >= held.size()) return {};
    const auto stride = static_cast<std::uint64_t>(step);
    const std::uint64_t further = step > 0 ? (held.size() - 1 - index) / stride : index / -stride;
    const std::span out(records, std::min(capacity, further + 1));
    const bts::sequence_number newest = held.range().total - 1;
    for (bts_record& each : out) {
      each = describe_record(held[index], newest - index);
      index += stride;
    }
    *count = out.size();
    return {};
  });
}

bts_error* bts_trace_threads(const bts_trace* trace, bts_thread_visitor* visit, void* context) {
  return guarded([&]() -> status {
    for (const bts::thread_info& thread : trace->value->threads()) {
      const bts_thread described{.size = sizeof described,
                                 .id = static_cast<uint32_t>(thread.id),
                                 .pid = thread.pid,
                                 .tid = thread.tid,
                                 .source = static_cast<uint32_t>(thread.source),
                                 .name = thread.name.c_str(),
                                 .is_32_bit = thread.is_32_bit,
                                 .ended = thread.ended};
      if (!visit(&described, context)) break;
    }
    return {};
  });
}

bts_error* bts_trace_events(const bts_trace* trace, uint32_t thread, bts_event_visitor* visit,
                            void* context) {
  return guarded([&]() -> status {
    event_describer describer;
    for (const bts::event& event : trace->value->events(bts::thread_id{thread})) {
      const bts_event described = describer.describe(event);
      if (!visit(&described, context)) break;
    }
    return {};
  });
}

bts_error* bts_trace_timeline(const bts_trace* trace, uint32_t thread, uint64_t sequence,
                              bool backwards, bts_timeline_visitor* visit, void* context) {
  return guarded([&]() -> status {
    const bts::timeline whole(*trace->value, bts::thread_id{thread});
    event_describer describer;
    const auto last = backwards ? whole.begin() : whole.end();
    bool goes_on = true;
    for (auto next = whole.lower_bound(sequence); goes_on && next != last;) {
      const bts::timeline::item item = backwards ? *--next : *next++;
      if (item.happened) {
        const bts_event event = describer.describe(*item.happened);
        goes_on = visit(nullptr, &event, context);
      } else {
        const bts_record record = describe_record(item.entry, item.sequence);
        goes_on = visit(&record, nullptr, context);
      }
    }
    return {};
  });
}
