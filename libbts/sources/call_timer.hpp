// SPDX-License-Identifier: MIT
// The calls of an address space that are being timed.
//
// A call is known by the place of its return address on the stack. So recursion, threads, tail
// calls and switches between stacks need no care, and a call may end in another thread than it
// began in. The program's stack is only read.
//
// Translated code does the same as these functions without a stop; see tripwire_emitter.hpp. A
// thread can be stopped halfway through that, so each of them may be done again for the same call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "process/memory.hpp"
#include "support/address_range.hpp"

namespace bts {

struct timed_call {
  std::uint64_t key;             // 0 if the entry is free. It is claimed first and freed last.
  std::uint64_t return_address;  // 0 until the rest is filled in.
  std::uint64_t function;
  std::uint64_t start;  // A count of the time stamp counter.
  std::uint64_t end;    // 0 unless translated code has seen the return.
};

// The program can write all of this, which at worst loses a trigger or makes one up.
struct call_table {
  static constexpr std::uint64_t hash_factor = 0x9e3779b97f4a7c15;
  static constexpr unsigned bucket_bits = 9;
  static constexpr std::size_t bucket_size = 6;
  static constexpr unsigned site_bits = 12;
  static constexpr std::size_t site_tries = 8;
  // Go moves its stacks. There a key is the goroutine, with the depth in its stack rotated in.
  static constexpr int depth_rotation = 44;
  static constexpr std::uint64_t stack_top_in_goroutine = 8;

  // How many more calls may find their bucket full, and go untimed, before the tracer is told.
  std::int64_t patience;
  timed_call buckets[1 << bucket_bits][bucket_size];
  // The return addresses that have a tripwire, each doubled, and plus 1 if its call has one too.
  std::uint64_t sites[(1 << site_bits) + site_tries];
};

class call_timer {
 public:
  [[nodiscard]] bool knows_site(std::uint64_t return_address);
  void add_site(std::uint64_t return_address, bool sees_call);
  // Forgets the sites in code that is gone, and the calls that were to return there.
  void forget(address_range gone);
  // For a child of fork.
  void take_sites_of(const call_timer& parent);

  // False if there is no room. A call that is under way already, and has only jumped to the
  // function again, keeps its start.
  bool begin(std::uint64_t key, std::uint64_t return_address, std::uint64_t function,
             std::uint64_t now);
  // Removes the call with that key, if there is one.
  std::optional<timed_call> take(std::uint64_t key);

  // Whether sweep() is worth its time. If not, one more call is counted as untimed.
  bool is_sweep_due() { return table().patience-- <= 0; }
  // Frees the calls that a longjmp or an exception has left, as far as their stacks show that. No
  // thread may be running.
  void sweep(const process_memory& memory, std::size_t word_size);

  // Where the program has the table; 0 if it does not.
  [[nodiscard]] std::uint64_t shared_address() const { return shared_address_; }
  void move_to(call_table& shared, std::uint64_t address);
  void take_back();

 private:
  call_table& table();
  std::span<timed_call> bucket_of(std::uint64_t key);
  std::span<std::uint64_t> sites_near(std::uint64_t return_address);
  std::uint64_t* find_site(std::uint64_t return_address);

  std::unique_ptr<call_table> own_;  // Made when it is first needed.
  call_table* shared_ = nullptr;
  std::uint64_t shared_address_ = 0;
  std::int64_t last_patience_ = 0;
};

}  // namespace bts
