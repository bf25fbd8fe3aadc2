// SPDX-License-Identifier: MIT
// Timelines, names, stacks and diagnosis, on a program that calls through a null pointer.
#include <sys/resource.h>

#include <csignal>
#include <map>

#include "capi/support.hpp"

namespace bts::capi_test {
namespace {

class c_crash : public testing::Test {
 protected:
  // The subject takes its orders from standard input.
  void SetUp() override {
    const char* const arguments[] = {BTS_BUILD_DIR "/bin/record_subject", nullptr};
    const bts_options options{.size = sizeof options, .prepare_child = [](void*) {
                                int ends[2];
                                if (pipe(ends) != 0 || write(ends[1], "c", 1) != 1) _exit(1);
                                dup2(ends[0], STDIN_FILENO);
                                const rlimit no_core{};
                                setrlimit(RLIMIT_CORE, &no_core);
                              }};
    ASSERT_TRUE(succeeds(bts_session_launch(arguments, nullptr, &options, &session_)));
    for (bts_stop stop{.size = sizeof stop}; !bts_session_finished(session_);) {
      ASSERT_TRUE(succeeds(bts_session_resume(session_, bts_session_pid(session_), stop.signal)));
      ASSERT_TRUE(succeeds(bts_session_wait(session_, &stop)));
    }
    trace_ = bts_session_trace(session_);
    ASSERT_TRUE(succeeds(bts_resolver_create(trace_, nullptr, &resolver_)));
  }

  void TearDown() override {
    bts_resolver_free(resolver_);
    bts_session_free(session_);
  }

  // "r5" for record 5, and "e2" for an event of type 2.
  std::vector<std::string> items(uint64_t sequence, bool backwards) {
    std::vector<std::string> seen;
    const auto note = [](const bts_record* record, const bts_event* event, void* list) {
      static_cast<std::vector<std::string>*>(list)->push_back(
          record ? "r" + std::to_string(record->sequence) : "e" + std::to_string(event->type));
      return true;
    };
    EXPECT_TRUE(succeeds(bts_trace_timeline(trace_, 0, sequence, backwards, note, &seen)));
    return seen;
  }

  bts_session* session_ = nullptr;
  const bts_trace* trace_ = nullptr;
  bts_resolver* resolver_ = nullptr;
};

TEST_F(c_crash, the_timeline_goes_either_way_from_any_record) {
  const std::vector<std::string> whole = items(0, false);
  EXPECT_EQ(whole.front(), "e0");
  EXPECT_THAT(items(UINT64_MAX, true), testing::ElementsAreArray(whole.rbegin(), whole.rend()));
  const uint64_t newest = all_records(trace_).front().sequence;
  const std::vector<std::string> tail = items(newest, false);
  EXPECT_EQ(tail.front(), "r" + std::to_string(newest));
  EXPECT_THAT(tail, testing::Contains("e" + std::to_string(BTS_EVENT_SIGNAL_DELIVERED)));
  EXPECT_EQ(items(newest, true).size(), whole.size() - tail.size());
}

TEST_F(c_crash, an_address_has_a_name_and_a_line) {
  const bts_record last = all_records(trace_).front();
  const bts_place* place = nullptr;
  ASSERT_TRUE(succeeds(bts_resolver_locate(resolver_, 0, last.sequence, last.from, &place)));
  EXPECT_STREQ(place->function, "call_through_null");
  EXPECT_THAT(place->module, testing::EndsWith("/record_subject"));
  EXPECT_TRUE(place->has_load_bias);
  EXPECT_EQ(place->load_bias, 0U);
  ASSERT_NE(place->source[0], nullptr);
  EXPECT_THAT(place->source[0]->file, testing::EndsWith("subject.c"));
  EXPECT_GT(place->source[0]->line, 0U);
  EXPECT_EQ(place->source[1], nullptr);

  ASSERT_TRUE(succeeds(bts_resolver_locate(resolver_, 0, last.sequence, last.to, &place)));
  EXPECT_EQ(place->module, nullptr);
  EXPECT_EQ(place->function, nullptr);
  EXPECT_EQ(place->source[0], nullptr);
}

TEST_F(c_crash, a_name_has_an_address) {
  std::vector<uint64_t> addresses;
  const auto note = [](const bts_place* place, void* list) {
    static_cast<std::vector<uint64_t>*>(list)->push_back(place->address);
    return true;
  };
  ASSERT_TRUE(succeeds(bts_resolver_find(resolver_, 0, "call_through_null", note, &addresses)));
  EXPECT_THAT(addresses, testing::ElementsAre(all_records(trace_).at(1).to));
  EXPECT_EQ(failure_of(bts_resolver_find(resolver_, 0, "absent", note, nullptr)),
            BTS_ERROR_NOT_FOUND);
  EXPECT_EQ(failure_of(bts_resolver_find(resolver_, 7, "start", note, nullptr)),
            BTS_ERROR_NOT_FOUND);
}

TEST_F(c_crash, the_stack_and_the_diagnosis_name_the_culprit) {
  std::vector<std::string> names;
  const auto note = [](const bts_place* place, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(place->function);
    return true;
  };
  const uint64_t newest = all_records(trace_).front().sequence;
  ASSERT_TRUE(succeeds(bts_resolver_stack(resolver_, 0, newest, note, &names)));
  EXPECT_THAT(names, testing::ElementsAre("call_through_null", "start", "_start"));

  const bts_diagnosis* found = nullptr;
  EXPECT_EQ(failure_of(bts_resolver_diagnose(resolver_, 7, &found)), BTS_ERROR_NOT_FOUND);
  ASSERT_TRUE(succeeds(bts_resolver_diagnose(resolver_, 0, &found)));
  EXPECT_STREQ(found->kind, "null_call");
  EXPECT_EQ(found->signal, SIGSEGV);
  EXPECT_TRUE(found->is_crash);
  std::map<std::string, const bts_clue*> clues;
  for (const bts_clue* const* clue = found->clues; *clue; ++clue) clues[(*clue)->role] = *clue;
  EXPECT_STREQ(clues.at("bad_branch")->at->function, "call_through_null");
  EXPECT_EQ(clues.at("bad_branch")->sequence, newest);
}

}  // namespace
}  // namespace bts::capi_test
