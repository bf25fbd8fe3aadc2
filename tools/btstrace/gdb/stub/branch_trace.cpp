// SPDX-License-Identifier: MIT
// What `record btrace` needs.
#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/core.h>

#include "stub.hpp"

namespace bts::gdb {
namespace {

// Whole pages, a power of two of them, as GDB gets from a processor; but no more than the ring.
std::uint64_t granted_size(std::uint64_t wanted, std::uint64_t ring_records) {
  constexpr std::uint64_t page = 4096;
  constexpr std::uint64_t largest = std::uint64_t{1} << 31;  // GDB keeps it in 32 bits.
  return std::min(std::bit_ceil(std::clamp(wanted, page, largest)),
                  ring_records * bytes_per_record);
}

result<std::vector<block>> read_blocks(recording& record, std::string_view part, std::uint64_t pc) {
  if (part == "all") return record.read_all(pc);
  if (part == "new") return record.read_new(pc);
  if (part == "delta") return record.read_delta(pc);
  return error{error_code::invalid_argument, "expected 'all', 'new' or 'delta'"};
}

}  // namespace

stub::reply stub::serve(const request::record& asked) {
  thread& which = *BTS_TRY(selected_thread());
  if (asked.on == which.record.has_value())
    return error{error_code::invalid_argument,
                 asked.on ? "the thread is being recorded already" : "the thread is not recorded"};
  const std::uint64_t size = granted_size(trace_buffer_size_, shared_.starter.ring_records());
  if (!asked.on) {
    which.record.reset();
  } else if (std::exchange(which.record_from_start, false)) {
    which.record = recording::from_thread_start(which.tracer(), which.id, size);
  } else {
    const auto values = which.tracer().get_registers(which.tid);
    which.record = recording::from_now(which.tracer(), which.id, size,
                                       values ? std::optional(values->rip) : std::nullopt);
  }
  return "OK";
}

stub::reply stub::serve(const request::record_size& asked) {
  trace_buffer_size_ = asked.bytes;
  return "OK";
}

result<std::string> stub::read_branch_trace(const std::string& annex) {
  thread& which = *BTS_TRY(selected_thread());
  if (!which.record) return error{error_code::not_found, "the thread is not recorded"};
  const std::uint64_t pc = BTS_TRY(which.tracer().get_registers(which.tid)).rip;
  const std::vector<block> blocks = BTS_TRY(read_blocks(*which.record, annex, pc));
  std::string xml = R"(<btrace version="1.0">)";
  for (const auto [begin, end] : blocks)
    xml += fmt::format(R"(<block begin="{:#x}" end="{:#x}"/>)", begin, end);
  return xml + "</btrace>";
}

result<std::string> stub::read_branch_trace_settings(const std::string& /*annex*/) {
  const thread& which = *BTS_TRY(selected_thread());
  return fmt::format(
      R"(<btrace-conf version="1.0">{}</btrace-conf>)",
      which.record ? fmt::format(R"(<bts size="{:#x}"/>)", which.record->buffer_size()) : "");
}

}  // namespace bts::gdb
