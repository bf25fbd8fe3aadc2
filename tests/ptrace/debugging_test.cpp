// SPDX-License-Identifier: MIT
// What a debugger does to a recorded thread.
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include <bts/requests.hpp>

#include "ptrace/plain_tracer.hpp"
#include "ptrace/routines.hpp"
#include "sources/harness.hpp"
#include "support/proc_files.hpp"
#include "x86/debug_registers.hpp"

namespace bts::testing {
namespace {

constexpr int trapped = W_STOPCODE(SIGTRAP);

void count_down_twice() {
  count_down(100);
  count_down(3);
}

bool is_in_count_down(std::uint64_t address) {
  return address >= word_of(count_down) && address <= word_of(count_down_return);
}

void expect_ring_to_match_state(const traced_id& thread) {
  const std::uint64_t pc = thread.regs().rip;
  const kernel_ring ring(thread.tid);
  if (!is_in_count_down(pc) || pc <= word_of(count_down_call)) return;
  const record newest = must(ring.get(0));
  EXPECT_EQ(newest.to(), pc == word_of(count_down_return) ? word_of(count_down_callee) : pc);
}

TEST(own_breakpoint, works_in_code_that_is_translated_however_it_is_written) {
  for (const bool by_ptrace : {true, false}) {
    const traced_child child(count_down_twice);
    const unique_fd memory(open(proc_path(child.tid, "mem").c_str(), O_RDWR));
    std::uint64_t original = 0;
    std::memcpy(&original, reinterpret_cast<const void*>(count_down_callee), sizeof original);
    const auto write_word = [&](std::uint64_t word) {
      const auto offset = static_cast<off_t>(word_of(count_down_callee));
      EXPECT_TRUE(by_ptrace ? child.ask(PTRACE_POKETEXT, count_down_callee, word) == 0
                            : pwrite(memory.get(), &word, sizeof word, offset) == sizeof word);
    };
    child.start_ring();
    ASSERT_EQ(child.run(), trapped);
    EXPECT_EQ(from_count_down(child.drain()), count_down_records(100));

    int hits = 0;
    for (;; ++hits) {
      write_word((original & ~0xffULL) | 0xcc);
      ASSERT_EQ(child.run(), trapped);
      EXPECT_EQ(child.signal_info().si_code, SI_KERNEL);
      user_regs_struct regs = child.regs();
      if (--regs.rip != word_of(count_down_callee)) break;
      child.set_regs(regs);
      write_word(original);
      ASSERT_EQ(child.run(0, PTRACE_SINGLESTEP), trapped);
      EXPECT_EQ(child.regs().rip, word_of(count_down_return));
    }
    EXPECT_EQ(hits, 3);
    EXPECT_EQ(from_count_down(child.drain()), count_down_records(3));
    EXPECT_EQ(child.run(), 0);
  }
}

TEST(own_registers, take_effect_also_those_that_translated_code_borrows) {
  const traced_child child(count_down_twice);
  child.start_ring();
  ASSERT_EQ(child.run(), trapped);
  child.drain();
  user_regs_struct regs = child.regs();
  regs.rip = word_of(count_down_call);
  regs.rcx = 7;
  regs.r10 = 0x1010;
  regs.r11 = 0x1111;
  regs.gs_base = 0x6565;
  child.set_regs(regs);
  ASSERT_EQ(child.run(), trapped);
  EXPECT_EQ(child.drain(), count_down_records(7));
  const user_regs_struct after = child.regs();
  EXPECT_EQ(std::tie(after.r10, after.r11, after.gs_base),
            std::tie(regs.r10, regs.r11, regs.gs_base));
  EXPECT_EQ(child.ask(PTRACE_PEEKDATA, &rounds_done), 107);
}

TEST(own_registers, show_the_last_x87_instruction_at_its_own_address) {
  const auto last_instruction = [](bool records) {
    const traced_child child(load_one);
    if (records) child.start_ring();
    child.run();
    user_fpregs_struct state{};
    user_fpregs_struct set{};
    iovec where{&set, sizeof set};
    EXPECT_EQ(child.ask(PTRACE_GETFPREGS, nullptr, &state), 0);
    EXPECT_EQ(child.ask(PTRACE_GETREGSET, long{NT_PRFPREG}, &where), 0);
    return std::pair(state.rip, set.rip);
  };
  EXPECT_EQ(last_instruction(true), last_instruction(false));
}

TEST(own_steps, go_over_a_system_call_as_they_do_without_a_ring) {
  const traced_child child(call_getpid);
  child.start_ring();
  ASSERT_EQ(child.run(), trapped);
  ASSERT_EQ(child.run(0, PTRACE_SINGLESTEP), trapped);
  ASSERT_EQ(child.run(0, PTRACE_SINGLESTEP), trapped);
  EXPECT_EQ(child.signal_info().si_code, TRAP_BRKPT);
  EXPECT_EQ(child.regs().rip, word_of(after_getpid));
  EXPECT_EQ(child.regs().rax, static_cast<std::uint64_t>(child.tid));
  EXPECT_EQ(child.run(), 0);
}

TEST(own_steps, stop_at_the_first_instruction_of_a_handler) {
  const auto handler = +[](int) { count_down(2); };
  const traced_child child([&] {
    signal(SIGUSR2, handler);
    raise(SIGUSR2);
  });
  child.start_ring();
  ASSERT_EQ(child.run(), W_STOPCODE(SIGUSR2));
  ASSERT_EQ(child.run(SIGUSR2, PTRACE_SINGLESTEP), trapped);
  EXPECT_EQ(child.regs().rip, word_of(handler));
  ASSERT_EQ(child.run(), trapped);
  EXPECT_EQ(from_count_down(child.drain()), count_down_records(2));
}

TEST(own_call_stops, can_change_the_call_and_get_the_ring_in_the_middle_of_it) {
  const traced_child child([] {
    call_getpid();
    count_down(4);
  });
  ASSERT_EQ(child.run(), trapped);
  ASSERT_EQ(child.run(0, PTRACE_SYSCALL), trapped);
  child.start_ring();
  user_regs_struct regs = child.regs();
  regs.orig_rax = SYS_getppid;
  child.set_regs(regs);
  ASSERT_EQ(child.run(0, PTRACE_SYSCALL), trapped);
  EXPECT_EQ(child.regs().rax, static_cast<std::uint64_t>(getpid()));
  EXPECT_EQ(child.regs().rip, word_of(after_getpid));
  ASSERT_EQ(child.run(), trapped);
  EXPECT_EQ(from_count_down(child.drain()), count_down_records(4));
}

TEST(own_debug_registers, fire_in_code_that_is_translated) {
  constexpr long on_write_of_8_bytes = 0x90001;
  for (const bool watches : {true, false}) {
    const traced_child child(count_down_twice);
    child.start_ring();
    ASSERT_EQ(child.run(), trapped);
    child.drain();
    child.ask(PTRACE_POKEUSER, debug_register_offset(0),
              watches ? word_of(&rounds_done) : word_of(count_down_return));
    child.ask(PTRACE_POKEUSER, watch_control_offset, watches ? on_write_of_8_bytes : 1L);
    for (int hit = 0; hit < 3; ++hit) {
      ASSERT_EQ(child.run(), trapped);
      EXPECT_EQ(child.signal_info().si_code, TRAP_HWBKPT);
      EXPECT_EQ(child.signal_info().si_addr, count_down_return);
      EXPECT_EQ(child.regs().rip, word_of(count_down_return));
    }
    ASSERT_EQ(child.run(), trapped);
    EXPECT_EQ(from_count_down(child.drain()), count_down_records(3));
  }
}

// The first ones come while the code cache is being set up.
TEST(own_stops, are_each_reported_once_and_at_an_address_of_the_program) {
  for (const bool seizes : {false, true}) {
    const traced_child child(count_for_ever, seizes);
    child.start_ring();
    if (!seizes) tgkill(child.tid, child.tid, SIGSTOP);
    if (seizes) child.ask(PTRACE_INTERRUPT);
    child.resume();
    for (int round = 0; round < 300; ++round) {
      ASSERT_EQ(child.wait(), seizes ? trapped | PTRACE_EVENT_STOP << 16 : W_STOPCODE(SIGSTOP));
      EXPECT_EQ(child.regs().gs_base, 0U);
      expect_ring_to_match_state(child);
      child.resume();
      EXPECT_EQ(child.ask(PTRACE_BTS_SIZE), -ESRCH);
      for (int look = 0; look < round % 4; ++look) {
        ASSERT_EQ(bts_waitpid(child.tid, nullptr, WNOHANG), 0);
      }
      ASSERT_EQ(seizes ? child.ask(PTRACE_INTERRUPT) : tgkill(child.tid, child.tid, SIGSTOP), 0);
    }
  }
}

TEST(own_signal_mask, is_what_the_tracer_sees) {
  const traced_child child([] {
    sigset_t segv;
    sigemptyset(&segv);
    sigaddset(&segv, SIGSEGV);
    sigprocmask(SIG_SETMASK, &segv, nullptr);
    count_down(10);
  });
  child.start_ring();
  ASSERT_EQ(child.run(), trapped);
  std::uint64_t mask = 0;
  EXPECT_EQ(child.ask(PTRACE_GETSIGMASK, sizeof mask, &mask), 0);
  EXPECT_EQ(mask, 1U << (SIGSEGV - 1));
}

TEST(untraced_sibling, may_replace_the_code_that_a_recorded_thread_runs) {
  const traced_child child([] {
    const auto map_returning = [](void* at, std::uint8_t value) {
      auto* code = static_cast<std::uint8_t*>(
          mmap(at, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0),
               -1, 0));
      std::ranges::copy(std::array<std::uint8_t, 6>{0xb8, value, 0, 0, 0, 0xc3}, code);
      mprotect(code, 4096, PROT_READ | PROT_EXEC);
      return reinterpret_cast<int (*)()>(code);
    };
    const auto function = map_returning(nullptr, 1);
    const int first = function();
    std::thread(map_returning, reinterpret_cast<void*>(function), 2).join();
    _exit(10 * first + function());
  });
  child.start_ring();
  EXPECT_EQ(child.run(), W_EXITCODE(12, 0));
}

TEST(sizes_of_rings, may_differ_between_one_configuration_and_the_next) {
  constexpr std::uint64_t rounds = 400'000;
  const traced_child child([] {
    for (;;) count_down(rounds);
  });
  const std::vector<record> all = count_down_records(rounds);
  for (const long capacity : {1000, 300'000, 70'000, 1000}) {
    child.start_ring(capacity);
    ASSERT_EQ(child.run(), trapped);
    EXPECT_EQ(first_difference(child.drain(), {all.end() - capacity, all.end()}), "");
  }
}

TEST(library_iterator, reads_by_request_and_through_the_mapping) {
  const traced_child child(count_down_twice);
  child.start_ring(50);
  const kernel_ring ring(child.tid);
  const mapped_ring mapped = must(ring.open());
  ASSERT_EQ(child.run(), trapped);
  const std::vector<record> all = count_down_records(100);
  const std::vector<record> held(all.end() - 50, all.end());
  EXPECT_EQ(oldest_first(must(ring.records())), held);
  EXPECT_EQ(oldest_first(mapped.records()), held);
  EXPECT_EQ(mapped.state().branches, mapped.state().lost + 50);

  must(ring.configure({.records = 50, .stop_signal = SIGUSR2}));
  ASSERT_EQ(child.run(), W_STOPCODE(SIGUSR2));
  EXPECT_TRUE(ring.stopped_for_room());
  EXPECT_EQ(mapped.take_notice(), std::nullopt);
  must(ring.release());
  EXPECT_EQ(mapped.take_notice(), ring_status::detached);
  EXPECT_EQ(ring.size().error().code, error_code::not_found);
  EXPECT_EQ(child.run(SIGUSR2), trapped);
}

}  // namespace
}  // namespace bts::testing
