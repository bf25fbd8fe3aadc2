// SPDX-License-Identifier: MIT
#include "file/made_trace.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include <gtest/gtest.h>

namespace bts::test {
namespace {

class made_store final : public record_store {
 public:
  explicit made_store(const made_thread& thread) : thread_(&thread) {}
  sequence_range held() override {
    return {thread_->oldest, thread_->oldest + thread_->records.size()};
  }
  void read(sequence_number first, std::span<record> out) override {
    std::copy_n(thread_->records.data() + (first - thread_->oldest), out.size(), out.data());
  }

 private:
  const made_thread* thread_;
};

using register_array = std::array<std::uint64_t, sizeof(registers) / 8>;

template <typename... Fields>
std::string listed(const Fields&... fields) {
  return ((testing::PrintToString(fields) + " ") + ...);
}

struct event_text {
  std::string operator()(const thread_started& e) const { return listed(e.pc, e.parent_tid); }
  std::string operator()(const thread_ended& e) const {
    return listed(e.pc, e.detached, e.wait_status, e.ended_process);
  }
  std::string operator()(const signal_delivered& e) const {
    std::string text = listed(e.number, e.code, e.fault_address, e.pc, e.handler);
    if (!e.crash) return text;
    const auto values = std::bit_cast<register_array>(e.crash->regs);
    for (const std::uint64_t value : values) text += listed(value);
    return text + listed(e.crash->code, e.crash->stack, e.crash->branch_target);
  }
  std::string operator()(const program_executed& e) const {
    return listed(e.path, e.pc, e.is_32_bit);
  }
  std::string operator()(const code_mapped& e) const {
    const code_mapping& m = *e.mapping;
    return listed(m.start, m.end, m.file_offset, m.image_offset, m.path, m.build_id, m.has_file,
                  m.code_checksum, e.uncertain_since);
  }
  std::string operator()(const code_unmapped& e) const {
    return listed(e.start, e.end, e.uncertain_since, e.by_tid);
  }
  std::string operator()(const code_saved& e) const {
    return listed(e.copy->address, e.copy->contents, e.uncertain_since, e.since_mapped);
  }
  std::string operator()(const auto& move) const { return listed(move.from, move.to); }
};

std::vector<record> every_kind_of_record() {
  std::vector<record> records = wander(40'000, 300);
  for (auto kind = 0U; kind <= static_cast<unsigned>(branch_kind::ret); ++kind)
    records.emplace_back(branch{0x401000 + kind, ~0ULL - kind, static_cast<branch_kind>(kind)});
  for (auto reason = 0U; reason <= static_cast<unsigned>(gap_reason::schedule_lost); ++reason)
    records.emplace_back(gap{static_cast<gap_reason>(reason)});
  for (unsigned flags = 0; flags < 4; ++flags)
    records.emplace_back(schedule{1'000'000'000'000U - flags, (flags & 1) != 0, (flags & 2) != 0});
  records.insert(records.end(), 500, branch{0x401020, 0x401010, branch_kind::conditional});
  records.emplace_back(branch{0x401030, 0, branch_kind::indirect_call});
  return records;
}

std::shared_ptr<const crash_state> made_crash() {
  register_array values;
  std::iota(values.begin(), values.end(), 0xffff'0000'0000'0001);
  return std::make_shared<crash_state>(
      crash_state{std::bit_cast<registers>(values), {0xc3}, {0x41, 0, 0xff}, 0x4141414141414141});
}

}  // namespace

made_thread& made_trace::add_thread(std::vector<record> records, sequence_number oldest) {
  const auto number = static_cast<pid_t>(all.size());
  const thread_info info{static_cast<thread_id>(number), 700,   700 + number, "worker",
                         source_kind::translate,         false, true};
  return all.emplace_back(made_thread{info, oldest, std::move(records), {}});
}

std::vector<thread_info> made_trace::threads() const {
  std::vector<thread_info> infos(all.size());
  std::ranges::transform(all, infos.begin(), &made_thread::info);
  return infos;
}

history made_trace::records(thread_id thread) const {
  return history(std::make_shared<made_store>(all.at(static_cast<std::size_t>(thread))));
}

std::span<const event> made_trace::events(thread_id thread) const {
  return all.at(static_cast<std::size_t>(thread)).events;
}

std::vector<record> wander(std::size_t count, std::size_t edge_count, unsigned seed) {
  std::vector<record> records(count);
  std::uint64_t state = seed;
  std::uint64_t edge = 0;
  for (record& next : records) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const std::uint64_t dice = state >> 56;
    edge = (dice < 4 ? state >> 24 : edge + 1 + (dice < 40 ? dice % 6 : 0)) % edge_count;
    next = branch{0x401000 + 24 * edge, 0x401000 + 17 * edge, static_cast<branch_kind>(edge % 7)};
  }
  return records;
}

made_trace trace_of_everything() {
  const auto mapping = std::make_shared<const code_mapping>(code_mapping{
      0x401000, 0x409000, 0x3000, 0x2000, "/opt/a \"b\"\n\xff", {1, 2, 0, 3}, true, 0xfeedbeef});
  const auto copy = std::make_shared<const code_copy>(code_copy{0x7000'0000'0000, {0x90, 0xc3}});
  constexpr sequence_number oldest = 1ULL << 40;
  made_trace made;
  made_thread& first = made.add_thread(every_kind_of_record(), oldest);
  const sequence_number total = oldest + first.records.size();
  first.events = {{0, thread_started{0x401001, 0}},
                  {5, program_executed{"/opt/program", 0x401002, true}},
                  {5, code_mapped{mapping, 4}},
                  {oldest + 1, code_saved{copy, oldest, true}},
                  {oldest + 2, signal_delivered{SIGUSR1, -6, 0, 0x401003, 0x401004, nullptr}},
                  {oldest + 3, signal_returned{0x401005, 0x401006}},
                  {oldest + 4, pc_moved{0x401007, 0x401008}},
                  {oldest + 5, rseq_aborted{0x401009, 0x40100a}},
                  {oldest + 9, code_unmapped{0x405000, 0x406000, oldest + 7, 701}},
                  {total, signal_delivered{SIGSEGV, 128, 0xdead, 0x40100b, 0, made_crash()}},
                  {total, thread_ended{0x40100c, false, SIGSEGV, true}}};
  made_thread& second = made.add_thread(wander(200, 9, 2));
  second.info = {thread_id{1}, 700, 701, "tab\t\xc3", source_kind::step, true, false};
  second.events = {
      {0, thread_started{0x40100d, 700}}, {0, code_mapped{mapping, 0}}, {0, code_saved{copy, 0}}};
  made.add_thread({}, 77).events = {{77, thread_ended{0, true, 0}}};
  return made;
}

run_info run_of_everything() {
  return {{"program", "", "two words"},
          source_kind::translate,
          700,
          run_end::exited,
          SIGSEGV,
          {"lost"}};
}

void write_everything(const std::string& path) {
  trace_writer writer = must(trace_writer::create(path));
  writer.describe(run_of_everything());
  writer.add_jit_map(700, "700000000000 2 compiled\n");
  writer.save(trace_of_everything());
  must(writer.finish());
}

std::vector<record> oldest_first(const history& records) {
  std::vector<record> all(records.size());
  EXPECT_EQ(records.read(records.range().oldest, all).size(), all.size());
  return all;
}

std::string threads_and_events(const trace& source) {
  std::string text;
  for (const thread_info& t : source.threads()) {
    const sequence_range range = source.records(t.id).range();
    text += listed(static_cast<int>(t.id), t.pid, t.tid, t.name, static_cast<int>(t.source),
                   t.is_32_bit, t.ended, range.oldest, range.total) +
            "\n";
    for (const event& e : source.events(t.id))
      text += listed(e.sequence, e.what.index()) + std::visit(event_text(), e.what) + "\n";
  }
  return text;
}

void expect_same_trace(const trace& actual, const trace& expected) {
  ASSERT_EQ(threads_and_events(actual), threads_and_events(expected));
  for (const thread_info& thread : expected.threads())
    ASSERT_TRUE(oldest_first(actual.records(thread.id)) ==
                oldest_first(expected.records(thread.id)))
        << "the records of thread " << thread.tid << " differ";
}

}  // namespace bts::test
