// SPDX-License-Identifier: MIT
// Reads a trace file, and runs the analyses over what it holds.
//
// Checksums and compression would stop nearly every mutation at the door. So an input that begins
// as a trace file has its headers' checksums repaired, and any other is a list of plain chunks,
// each a chunk_sketch and its payload, which are framed and compressed here.
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>

#include <bts/backtrace.hpp>
#include <bts/call_stack.hpp>
#include <bts/counts.hpp>
#include <bts/evidence.hpp>
#include <bts/time.hpp>
#include <bts/trace_file.hpp>
#include <bts/verify.hpp>

#include "file/format.hpp"
#include "require.hpp"
#include "support/unique_fd.hpp"

namespace {

using namespace bts;

// A few bytes can stand for millions of records, which only take time.
constexpr std::uint64_t records_read = 4096;
constexpr std::size_t threads_read = 8;

struct chunk_sketch {
  std::uint8_t type;
  std::uint8_t thread;
  std::uint16_t size;
  std::uint32_t count;
  std::uint64_t first;
};

void append(bytes& out, file::byte_view more) {
  out.insert(out.end(), more.begin(), more.end());
}

bytes frame_chunks(file::byte_view input) {
  static ZSTD_CCtx* const compressor = ZSTD_createCCtx();
  file::file_header start;
  start.checksum = file::header_checksum(start);
  bytes out;
  append(out, file::bytes_of(start));
  for (std::uint32_t serial = 0; input.size() >= sizeof(chunk_sketch); ++serial) {
    chunk_sketch sketch{};
    std::memcpy(&sketch, input.data(), sizeof sketch);
    input = input.subspan(sizeof sketch);
    const file::byte_view plain = input.first(std::min<std::size_t>(sketch.size, input.size()));
    input = input.subspan(plain.size());

    bytes stored(ZSTD_compressBound(plain.size()));
    stored.resize(
        ZSTD_compressCCtx(compressor, stored.data(), stored.size(), plain.data(), plain.size(), 1));
    const file::chunk_header header{.serial = serial,
                                    .type = file::chunk_type{sketch.type},
                                    .first = sketch.first,
                                    .count = sketch.count,
                                    .thread = thread_id{sketch.thread},
                                    .stored_size = static_cast<std::uint32_t>(stored.size()),
                                    .plain_size = static_cast<std::uint32_t>(plain.size()),
                                    .payload_checksum = file::checksum_of(stored)};
    append(out, file::bytes_of(header));
    append(out, stored);
  }
  return out;
}

void repair_chunk_headers(bytes& contents) {
  file::chunk_header header;
  for (std::size_t offset = 0; offset + sizeof header <= contents.size(); ++offset) {
    if (contents[offset] != file::chunk_magic[0]) continue;
    std::memcpy(&header, &contents[offset], sizeof header);
    if (header.magic != file::chunk_magic) continue;
    header.checksum = file::header_checksum(header);
    std::memcpy(&contents[offset], &header, sizeof header);
  }
}

void read_thread(const trace_file& opened, thread_id thread) {
  const history all = opened.records(thread);
  const sequence_range range = all.range();
  require(range.oldest <= range.total, "a history's range is in order");
  for (const history& part :
       {all.last(records_read), all.slice({0, range.oldest + records_read})}) {
    std::vector<record> batch(part.size());
    require(part.read(part.range().oldest, batch).size() == part.size(), "all records can be read");
    require(std::equal(part.begin(), part.end(), batch.rbegin()), "both ways of reading agree");
    for (const record& each : batch) {
      require(!name(each.type()).empty(), "a record has a type");
      if (each.is_branch()) require(each.kind() <= branch_kind::ret, "a branch has a kind");
    }
  }
  const auto events = opened.events(thread);
  require(std::ranges::is_sorted(events, {}, &event::sequence), "events are in order");
  require(events.empty() || events.back().sequence <= range.total, "events lie among the records");

  const thread_times times = times_of(opened, thread);
  for (const time_mark& mark : times.marks({range.oldest, range.oldest + records_read})) {
    require(mark.sequence <= range.total, "marks lie among the records");
    const moment when = times.time_of(mark.sequence);
    require(when.earliest_ns <= when.ns && when.ns <= when.latest_ns, "a time is within bounds");
  }
  (void)times.time_of_event(range.total);
  (void)times.sequence_at(times.end_ns());
  (void)times.unfinished_call();
}

class nesting_checker : public call_observer {
 public:
  void on_enter(call_stack stack, sequence_number, bool) override {
    require(stack.size() == ++depth, "frames are entered one at a time");
  }
  void on_leave(call_stack stack, sequence_number, frame_end) override {
    require(stack.size() == depth--, "the innermost frame is left first");
  }
  std::size_t depth = 0;
};

void analyse_thread(resolver& code, thread_id thread) {
  verify(code, thread);
  backtrace::of(code, thread);
  for (const auto& fault : handled_faults(code.source(), thread)) {
    const auto then = trace_at_fault(code.source(), *fault);
    require(then->records(thread).range().total == fault->sequence, "a fault ends its records");
    resolver code_then(*then, {.sysroot = "/dev/null/"});
    require(!backtrace::of(code_then, thread).empty(), "a fault has a frame");
  }
  nesting_checker nesting;
  walk_calls(code, thread, nesting);
  require(nesting.depth == 0, "each frame that is entered is left");
  count_instructions(code, count_execution(code, {&thread, 1}).ranges);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const bool is_framed = size > 0 && data[0] == file::file_magic[0];
  bytes contents = is_framed ? bytes(data, data + size) : frame_chunks({data, size});
  repair_chunk_headers(contents);
  const unique_fd memory(memfd_create("trace", MFD_CLOEXEC));
  require(write(memory.get(), contents.data(), contents.size()) == std::ssize(contents),
          "the input could be stored");

  const auto opened = trace_file::open("/proc/self/fd/" + std::to_string(memory.get()));
  if (!opened) return 0;
  // No path that the trace names can be opened under this root.
  resolver code(*opened, {.sysroot = "/dev/null/",
                          .jit_map = [&](pid_t pid) { return opened->jit_map(pid); }});
  std::vector<thread_info> threads = opened->threads();
  threads.resize(std::min(threads.size(), threads_read));
  for (const thread_info& thread : threads) {
    read_thread(*opened, thread.id);
    if (opened->records(thread.id).size() <= records_read) analyse_thread(code, thread.id);
  }
  for (const std::string& sentence : opened->damage())
    require(!sentence.empty(), "damage is put into words");
  return 0;
}
