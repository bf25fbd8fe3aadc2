// SPDX-License-Identifier: MIT
#include <random>

#include <gtest/gtest.h>

#include "analysis/built_trace.hpp"

namespace bts::test {
namespace {

std::string module_at(resolver& code, sequence_number sequence, std::uint64_t address) {
  const place& where = code.locate(only_thread, sequence, address);
  return (where.module ? where.module->path : "none") + (where.ambiguous ? "?" : "");
}

TEST(resolver, gives_each_record_the_code_of_its_time) {
  built_trace run;
  run.map(0x1000, 0x3000, "first");
  run.go(0x1000, 0x2000);
  run.unmap(0x2000, 0x3000);
  run.go(0x1000, 0x2000);
  run.go(0x1000, 0x1000);
  run.map(0x2000, 0x3000, "second");
  run.go(0x1000, 0x2000);
  run.happen(program_executed{});
  resolver code = run.make_resolver();

  EXPECT_EQ(module_at(code, 3, 0x2000), "second");
  EXPECT_EQ(module_at(code, 0, 0x2000), "first");
  EXPECT_EQ(module_at(code, 1, 0x2000), "none");
  EXPECT_EQ(module_at(code, 1, 0x1fff), "first");
  EXPECT_EQ(module_at(code, 4, 0x1000), "none");
  EXPECT_EQ(code.find_unloaded(only_thread, 1, 0x2000)->was->module->path, "first");
  EXPECT_FALSE(code.find_unloaded(only_thread, 3, 0x2000));
  EXPECT_FALSE(code.find_unloaded(only_thread, 4, 0x2000));
}

TEST(resolver, marks_just_the_records_that_a_change_may_have_preceded) {
  built_trace run;
  run.map(0x1000, 0x2000, "first");
  run.map(0x5000, 0x6000, "bystander");
  for (int count = 0; count < 4; ++count) run.go(0x1000, 0x5000);
  run.map(0x1000, 0x2000, "second", 2);
  run.map(0x8000, 0x9000, "new", 2);
  resolver code = run.make_resolver();

  EXPECT_EQ(module_at(code, 1, 0x1000), "first");
  EXPECT_EQ(module_at(code, 2, 0x1000), "first?");
  EXPECT_EQ(module_at(code, 3, 0x1000), "first?");
  EXPECT_EQ(module_at(code, 4, 0x1000), "second");
  EXPECT_EQ(module_at(code, 3, 0x5000), "bystander");
  EXPECT_EQ(module_at(code, 1, 0x8000), "none");
  EXPECT_EQ(module_at(code, 2, 0x8000), "new?");
}

TEST(resolver, takes_a_target_from_code_announced_right_after_the_branch) {
  built_trace run;
  run.go(0x1000, 0x2000);
  run.map(0x2000, 0x3000, "found late");
  run.go(0x2000, 0x4000);
  run.happen(signal_delivered{.number = SIGSEGV, .pc = 0x4000, .handler = 0x2000});
  run.map(0x4000, 0x5000, "mapped by the handler");
  resolver code = run.make_resolver();

  EXPECT_EQ(code.resolve(only_thread, 0, {0x1000, 0x2000}).to->module->path, "found late");
  EXPECT_EQ(code.resolve(only_thread, 1, {0x2000, 0x4000}).to->module, nullptr);
}

TEST(resolver, agrees_with_a_plain_replay_of_random_changes) {
  constexpr std::uint64_t addresses = 40, moments = 300;
  std::mt19937 random(5);
  built_trace run;
  std::vector<std::vector<std::string>> expected;
  for (std::vector<std::string> held(addresses, "none"); run.now() < moments; run.go(0, 0)) {
    for (auto changes = random() % 3; changes > 0; --changes) {
      const std::uint64_t start = random() % addresses;
      const std::uint64_t end = start + 1 + random() % (addresses - start);
      const std::string path = random() % 3 == 0 ? "none" : std::to_string(random());
      path == "none" ? run.unmap(start, end) : run.map(start, end, path);
      std::fill(&held[start], held.data() + end, path);
    }
    expected.push_back(held);
  }
  resolver code = run.make_resolver();
  for (int probe = 0; probe < 20'000; ++probe) {
    const std::uint64_t sequence = random() % moments, address = random() % addresses;
    ASSERT_EQ(module_at(code, sequence, address), expected[sequence][address]);
  }
}

TEST(resolver, decodes_kinds_from_the_bytes_of_the_time) {
  built_trace run;
  run.map(0x1000, 0x2000);
  run.save(0x1000, {0xff, 0xd0, 0xc3, 0x75, 0x00, 0x90});  // call *%rax; ret; jne; nop
  run.go(0x1000, 0x1002);
  run.save(0x1001, {0xe0});  // Now jmp *%rax.
  resolver code = run.make_resolver();

  EXPECT_EQ(code.resolve(only_thread, 0, {0x1000, 0x1002}).kind, branch_kind::indirect_call);
  EXPECT_EQ(code.kind_at(only_thread, 1, 0x1000), branch_kind::indirect_jump);
  EXPECT_EQ(code.kind_at(only_thread, 1, 0x1002), branch_kind::ret);
  EXPECT_EQ(code.kind_at(only_thread, 1, 0x1003), branch_kind::conditional);
  EXPECT_EQ(code.kind_at(only_thread, 1, 0x1005), branch_kind::unknown);
  EXPECT_EQ(code.kind_at(only_thread, 1, 0x1800), branch_kind::unknown);
}

TEST(resolver, pairs_reused_jit_memory_with_its_names_in_order_and_says_it_is_a_guess) {
  built_trace run;
  run.name("1000 3 old");
  run.name("1000 3 new");
  run.name("1010 1 only");
  run.map(0x1000, 0x2000);
  run.save(0x1000, {0x90, 0x90, 0xc3});
  run.go(0x1002, 0x1010);
  run.save(0x1000, {0xf8});
  resolver code = run.make_resolver();

  EXPECT_EQ(code.locate(only_thread, 0, 0x1002).function->name, "old");
  EXPECT_EQ(code.locate(only_thread, 1, 0x1002).function->name, "new");
  EXPECT_TRUE(code.locate(only_thread, 1, 0x1002).ambiguous);
  EXPECT_FALSE(code.locate(only_thread, 1, 0x1010).ambiguous);
}

}  // namespace
}  // namespace bts::test
