// SPDX-License-Identifier: MIT
// Evidence is read as it was written, today and from the sample.
#include <sstream>

#include <gmock/gmock.h>

#include "file/made_trace.hpp"
#include "file/scratch_folder.hpp"
#include "records/record_ring.hpp"
#include "records/thread_evidence.hpp"

namespace bts::test {
namespace {

// One thread with every kind of evidence, and no two fields alike. sample-evidence.bts holds the
// same, but for the announcement. `fault_records` lie before the thread's own.
class trace_with_evidence final : public trace {
 public:
  explicit trace_with_evidence(const std::vector<record>& fault_records = wander(300, 20)) {
    const sequence_number struck = 100 + fault_records.size();
    made_.add_thread(wander(50, 5), struck + 1000);
    auto ring = std::make_shared<record_ring>(fault_records.size());
    ring->skip(100);
    ring->append(fault_records);

    const auto parent = share(process_description{600, {"make"}, false, 500});
    evidence_.process = share(process_description{700, {"cc", "", "-c"}, true, 600, parent});
    evidence_.stack = share(saved_stack{stack_occasion::snapshot,
                                        struck + 1050,
                                        {.rip = 11, .rsp = 12},
                                        false,
                                        true,
                                        {{0x7000, 0x7020}, {0x7008, ~0ULL}, {0x9000, 0x401000}}});
    const auto crash = share(crash_state{{.r15 = 21, .gs = 22}, {23}, {24, 25}, 26});
    const auto stack = share(saved_stack{stack_occasion::fault, struck, {.rbp = 31}});
    evidence_.faults = {{share(handled_fault{{},
                                             struck,
                                             {SIGBUS, -2, 41, 42, 43, crash},
                                             handler_outcome::redirected,
                                             struck + 7,
                                             44,
                                             45,
                                             stack}),
                         history(ring)}};
    evidence_.failed_calls = {share(failed_call{51, 52, true, 53, 54})};
    evidence_.output = {share(output_piece{{}, 61, 62, 2, 63, std::string("a\0\xff", 3)})};
    evidence_.announcement = {stack, history(ring)};
    add_evidence_finder([](const trace& source, thread_id) -> const thread_evidence* {
      const auto* own = dynamic_cast<const trace_with_evidence*>(&source);
      return own ? &own->evidence_ : nullptr;
    });
  }

  [[nodiscard]] std::vector<thread_info> threads() const override { return made_.threads(); }
  [[nodiscard]] history records(thread_id thread) const override { return made_.records(thread); }
  [[nodiscard]] std::span<const event> events(thread_id /*thread*/) const override { return {}; }

 private:
  template <typename T>
  static std::shared_ptr<const T> share(T value) {
    return std::make_shared<const T>(std::move(value));
  }

  made_trace made_;
  thread_evidence evidence_;
};

// Every field, by the public functions.
std::string evidence_text(const trace& source) {
  std::ostringstream out;
  const auto put = [&out](const auto&... fields) {
    ((out << testing::PrintToString(fields) << ' '), ...) << '\n';
  };
  const auto put_stack = [&put](const saved_stack& stack) {
    put(stack.occasion, stack.sequence, stack.regs.rip, stack.regs.rsp, stack.regs.rbp,
        stack.has_all_registers, stack.is_32_bit, stack.words);
  };
  for (auto process = process_of(source, {}); process; process = process->parent)
    put(process->pid, process->command, process->command_is_cut, process->parent_pid);
  if (const auto stack = last_stack(source, {})) put_stack(*stack);
  for (const auto& fault : handled_faults(source, {})) {
    const signal_delivered& signal = fault->signal;
    put(fault->sequence, fault->outcome, fault->returned_at, fault->returned_to,
        fault->earlier_times, trace_at_fault(source, *fault)->records({}).range());
    put(signal.number, signal.code, signal.fault_address, signal.pc, signal.handler);
    put(signal.crash->regs.r15, signal.crash->regs.gs, signal.crash->code, signal.crash->stack,
        signal.crash->branch_target);
    put_stack(*fault->stack);
  }
  for (const auto& call : last_failed_calls(source, {}))
    put(call->sequence, call->number, call->is_32_bit, call->error_number, call->times);
  for (const auto& piece : last_output(source))
    put(piece->sequence, piece->order, piece->descriptor, piece->size, piece->text);
  return out.str();
}

void expect_evidence_in(const std::string& path, const std::vector<record>& fault_records) {
  const trace_file file = must(trace_file::open(path));
  const trace_with_evidence made(fault_records);
  expect_same_trace(file, made);
  EXPECT_EQ(evidence_text(file), evidence_text(made));
  const auto view = trace_at_fault(file, *handled_faults(file, {}).at(0));
  EXPECT_TRUE(oldest_first(view->records({})) == fault_records);
  EXPECT_THAT(file.damage(), testing::IsEmpty());
}

void write_trace(const trace& source, const std::string& path) {
  trace_writer writer = must(trace_writer::create(path));
  writer.save(source);
  must(writer.finish());
}

// The sample is never written again: every later version must read it.
TEST(sample, with_evidence_opens_whole) {
  expect_evidence_in(BTS_SOURCE_DIR "/tests/file/sample-evidence.bts", wander(300, 20));
}

TEST(evidence, is_kept_when_a_file_is_copied) {
  const scratch_folder folder;
  // More distinct records than one block holds.
  std::vector<record> records(70'000);
  for (std::uint64_t from = 0; from < records.size(); ++from) records[from] = branch{from, 1};
  write_trace(trace_with_evidence(records), folder / "first");
  write_trace(must(trace_file::open(folder / "first")), folder / "second");
  expect_evidence_in(folder / "second", records);
  const trace_file second = must(trace_file::open(folder / "second"));
  const auto announced = trace_at_announcement(second, {});
  ASSERT_TRUE(announced);
  EXPECT_TRUE(oldest_first(announced->records({})) == records);
  EXPECT_EQ(last_stack(*announced, {})->regs.rbp, 31U);
}

TEST(evidence, is_absent_from_earlier_files_and_other_traces) {
  EXPECT_EQ(evidence_text(must(trace_file::open(BTS_SOURCE_DIR "/tests/file/sample-v1.bts"))), "");
  EXPECT_EQ(evidence_text(trace_of_everything()), "");
}

}  // namespace
}  // namespace bts::test
