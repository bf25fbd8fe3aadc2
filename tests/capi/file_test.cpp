// SPDX-License-Identifier: MIT
// A file with one of everything is written through C++, and read through C.
#include <sys/stat.h>

#include <csignal>
#include <sstream>

#include <bts/trace_file.hpp>

#include "capi/support.hpp"

namespace bts::capi_test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

std::vector<event> one_of_each_event() {
  auto crash = std::make_shared<crash_state>();
  crash->regs.rax = 99;
  const code_mapping mapping{100, 200, 8, 4, "/bin/x", {1, 2}, true};
  return {{0, thread_started{.pc = 10, .parent_tid = 5}},
          {0, program_executed{"/bin/x", 11, true}},
          {1, code_mapped{std::make_shared<code_mapping>(mapping), 1}},
          {2, code_saved{std::make_shared<code_copy>(code_copy{300, {7, 8, 9}}), 1}},
          {2, code_unmapped{100, 150, 2, 6}},
          {2, signal_delivered{SIGUSR1, 1, 0, 12, 13}},
          {3, signal_returned{14, 15}},
          {3, pc_moved{16, 17}},
          {3, rseq_aborted{18, 19}},
          {4, signal_delivered{SIGSEGV, 2, 21, 20, 0, crash}},
          {4, thread_ended{22, true, 3}}};
}

// The type and the sequence number, then each field that is not zero.
bool list_event(const bts_event* e, void* lines) {
  std::ostringstream line;
  const auto field = [&](const char* name, std::uint64_t value) {
    if (value) line << ' ' << name << '=' << value;
  };
  line << e->type << '@' << e->sequence;
  field("tid", e->tid), field("from", e->from), field("to", e->to), field("start", e->start);
  field("end", e->end), field("since", e->uncertain_since), field("fault", e->fault_address);
  field("signal", e->signal), field("code", e->signal_code), field("status", e->wait_status);
  field("detached", e->detached), field("32", e->is_32_bit);
  if (e->path) line << ' ' << e->path;
  if (e->code) field("last_byte", e->code[e->end - e->start - 1]);
  if (e->crash_registers) field("rax", e->crash_registers->rax);
  if (const bts_mapping* m = e->mapping) {
    line << ' ' << m->path;
    field("offset", m->file_offset), field("image", m->image_offset), field("file", m->has_file);
    field("last_id_byte", m->build_id[m->build_id_size - 1]);
  }
  static_cast<std::vector<std::string>*>(lines)->push_back(line.str());
  return true;
}

class c_file : public testing::Test {
 protected:
  void SetUp() override {
    auto writer = trace_writer::create(scratch_.path);
    ASSERT_TRUE(writer);
    const record records[] = {branch{1, 2, branch_kind::indirect_call}, schedule{3, false, false},
                              schedule{4, true, true}, gap{gap_reason::corrupted}};
    thread_info thread{thread_id{0}, 40, 41, "worker", source_kind::trap, true};
    writer->on_thread(thread);
    writer->on_records(thread_id{0}, 0, records);
    for (const event& each : one_of_each_event()) writer->on_event(thread_id{0}, each);
    thread.ended = true;
    writer->on_thread(thread);
    writer->describe({{"ls", "/"}, source_kind::trap, 40, run_end::exited, 256, {"a failure"}});
    ASSERT_TRUE(writer->finish());
    ASSERT_TRUE(succeeds(bts_file_open(scratch_.path.c_str(), &file_)));
  }
  void TearDown() override { bts_file_free(file_); }

  scratch_file scratch_;
  bts_file* file_ = nullptr;
};

TEST_F(c_file, gives_each_type_of_record_newest_first) {
  EXPECT_THAT(
      all_records(bts_file_trace(file_)),
      ElementsAre(FieldsAre(3, 0, 0, 0, BTS_RECORD_GAP, 0, BTS_GAP_CORRUPTED, false, 0),
                  FieldsAre(2, 0, 0, 4, BTS_RECORD_ARRIVES, 0, 0, true, 0),
                  FieldsAre(1, 0, 0, 3, BTS_RECORD_DEPARTS, 0, 0, false, 0),
                  FieldsAre(0, 1, 2, 0, BTS_RECORD_BRANCH, BTS_BRANCH_INDIRECT_CALL, 0, false, 0)));
}

TEST_F(c_file, has_histories_that_outlive_it_and_are_empty_beyond_their_end) {
  bts_history* history = nullptr;
  ASSERT_TRUE(succeeds(bts_history_open(bts_file_trace(file_), 0, &history)));
  bts_file_free(std::exchange(file_, nullptr));
  bts_record record{};
  size_t count = 0;
  EXPECT_TRUE(succeeds(bts_history_read(history, 3, &record, 1, &count)));
  EXPECT_EQ(record.to, 2U);
  EXPECT_TRUE(succeeds(bts_history_read(history, UINT64_MAX, &record, 1, &count)));
  EXPECT_EQ(count, 0U);
  bts_history_free(history);
}

TEST_F(c_file, gives_each_type_of_event) {
  std::vector<std::string> lines;
  ASSERT_TRUE(succeeds(bts_trace_events(bts_file_trace(file_), 0, list_event, &lines)));
  EXPECT_THAT(
      lines, ElementsAre(
                 "0@0 tid=5 to=10", "6@0 to=11 32=1 /bin/x",
                 "7@1 start=100 end=200 since=1 /bin/x offset=8 image=4 file=1 last_id_byte=2",
                 "9@2 start=300 end=303 since=1 last_byte=9", "8@2 tid=6 start=100 end=150 since=2",
                 "2@2 from=12 to=13 signal=10 code=1", "3@3 from=14 to=15", "4@3 from=16 to=17",
                 "5@3 from=18 to=19", "2@4 from=20 fault=21 signal=11 code=2 rax=99",
                 "1@4 from=22 status=3 detached=1"));
}

TEST_F(c_file, stops_visiting_when_told) {
  int visits = 0;
  const auto two = [](const bts_event*, void* count) { return ++*static_cast<int*>(count) < 2; };
  ASSERT_TRUE(succeeds(bts_trace_events(bts_file_trace(file_), 0, two, &visits)));
  EXPECT_EQ(visits, 2);
}

TEST_F(c_file, describes_its_threads_and_its_run) {
  int visits = 0;
  const auto check = [](const bts_thread* thread, void* count) {
    EXPECT_THAT(*thread, FieldsAre(sizeof *thread, 0, 40, 41, BTS_SOURCE_TRAP,
                                   testing::StrEq("worker"), true, true));
    return ++*static_cast<int*>(count) > 0;
  };
  ASSERT_TRUE(succeeds(bts_trace_threads(bts_file_trace(file_), check, &visits)));
  EXPECT_EQ(visits, 1);

  bts_run run{.size = sizeof run};
  ASSERT_TRUE(succeeds(bts_file_run(file_, &run)));
  EXPECT_THAT(
      run, FieldsAre(sizeof run, testing::_, testing::_, BTS_SOURCE_TRAP, 40, BTS_RUN_EXITED, 256));
  EXPECT_STREQ(run.command[1], "/");
  EXPECT_EQ(run.command[2], nullptr);
  EXPECT_STREQ(run.failures[0], "a failure");
}

TEST_F(c_file, fills_only_as_much_of_a_struct_as_the_caller_has) {
  bts_run older{.size = offsetof(bts_run, end), .end = 77};
  ASSERT_TRUE(succeeds(bts_file_run(file_, &older)));
  EXPECT_EQ(older.pid, 40);
  EXPECT_EQ(older.end, 77U);

  struct {
    bts_run known;
    std::uint64_t added;
  } newer{{.size = sizeof newer}, 77};
  ASSERT_TRUE(succeeds(bts_file_run(file_, &newer.known)));
  EXPECT_EQ(newer.known.wait_status, 256);
  EXPECT_EQ(newer.added, 0U);

  bts_run unsized{};
  EXPECT_EQ(failure_of(bts_file_run(file_, &unsized)), BTS_ERROR_INVALID_ARGUMENT);
}

TEST_F(c_file, tells_of_damage) {
  const auto count_sentences = [this] {
    int sentences = 0;
    const auto count = [](const char*, void* total) { return ++*static_cast<int*>(total) > 0; };
    EXPECT_TRUE(succeeds(bts_file_damage(file_, count, &sentences)));
    return sentences;
  };
  EXPECT_EQ(count_sentences(), 0);
  struct stat whole{};
  ASSERT_EQ(stat(scratch_.path.c_str(), &whole), 0);
  ASSERT_EQ(truncate(scratch_.path.c_str(), whole.st_size / 2), 0);
  bts_file_free(file_);
  ASSERT_TRUE(succeeds(bts_file_open(scratch_.path.c_str(), &file_)));
  EXPECT_GT(count_sentences(), 0);
}

TEST(c_error, names_its_cause) {
  bts_file* file = nullptr;
  bts_error* error = bts_file_open("/no/such/trace", &file);
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(bts_error_kind(error), BTS_ERROR_NOT_FOUND);
  EXPECT_EQ(bts_error_errno(error), ENOENT);
  EXPECT_THAT(bts_error_message(error), testing::HasSubstr("/no/such/trace"));
  bts_error_free(error);
  EXPECT_EQ(failure_of(bts_file_open("/proc/self/exe", &file)), BTS_ERROR_BAD_FORMAT);
}

}  // namespace
}  // namespace bts::capi_test
