// SPDX-License-Identifier: MIT
// From an address in a trace to the code that was there at the time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <bts/export.h>
#include <bts/symbols.hpp>
#include <bts/trace.hpp>

namespace bts {

// An address together with the code that it held. A resolver makes one object for each, so places
// can be compared and hashed by pointer. They last as long as the resolver.
struct place {
  std::uint64_t address = 0;
  const code_mapping* mapping = nullptr;  // Null if no code was there.
  const module_info* module = nullptr;    // Null if no code was there.
  // From the start of the file, or of the mapping if there is no file.
  std::uint64_t file_offset = 0;
  std::optional<std::uint64_t> elf_address;  // As the linker assigned it.
  const function_info* function = nullptr;   // Null if not even its bounds are known.
  std::uint64_t function_offset = 0;
  bool ambiguous = false;  // Other code may have been there instead.

  [[nodiscard]] bool is_function_entry() const {
    return function && function_offset == 0 && function->whole == function;
  }
  // A retpoline or a return thunk, which a compiler puts in place of an indirect branch.
  [[nodiscard]] bool is_thunk() const {
    return function && (function->name.starts_with("__x86_indirect_thunk") ||
                        function->name.starts_with("__x86_return_thunk") ||
                        function->name.starts_with("__llvm_retpoline_"));
  }
  // A PLT entry, the lazy binder behind one, or a thunk: on the way to a function, but none in
  // itself.
  [[nodiscard]] bool is_stub() const {
    return function && (function->origin == function_origin::plt_entry ||
                        function->name.starts_with("_dl_runtime_resolve") || is_thunk());
  }
  // A stub, or code of the C or C++ runtime.
  [[nodiscard]] bool is_runtime() const { return (module && module->is_runtime) || is_stub(); }
};

struct resolved_branch {
  sequence_number sequence = 0;
  const place* from = nullptr;
  const place* to = nullptr;
  branch_kind kind = branch_kind::unknown;  // Still unknown only if the code can't be had.
};

// The kind of branch that one into a thunk stands for.
inline branch_kind kind_through_thunk(const resolved_branch& taken) {
  if (taken.kind == branch_kind::call) return branch_kind::indirect_call;
  const bool returns = taken.to->is_thunk() && taken.to->function->name == "__x86_return_thunk";
  return returns ? branch_kind::ret : branch_kind::indirect_jump;
}

// Code that had been taken away.
struct unloaded_code {
  const place* was = nullptr;
  sequence_number sequence = 0;  // Of the code_unmapped event, in the thread that was asked about.
  code_unmapped how;
};

// Finds files, symbols and source lines as they are first needed. What is missing is left out of
// the answers and told by warnings().
//
// It takes the trace's events as they are when a thread is first asked about: after a session has
// run on, make a new one. The trace must outlive it. Use it from one thread at a time.
class BTS_API resolver {
 public:
  explicit resolver(const trace& source, symbol_options options = {});
  // For the same run as `other`, such as its trace_at_fault(). The two share their options, their
  // warnings, and the files, modules and functions that either has read, but no places. `other`'s
  // trace must outlive both, and both must be used from one thread at a time.
  resolver(const trace& source, const resolver& other);
  resolver(resolver&&) noexcept;
  resolver& operator=(resolver&&) noexcept;
  ~resolver();

  [[nodiscard]] const trace& source() const;

  // What `address` held for record `sequence`, or for an event with that sequence number.
  const place& locate(thread_id thread, sequence_number sequence, std::uint64_t address);
  // Both ends of a branch, and its kind.
  resolved_branch resolve(thread_id thread, sequence_number sequence, const branch& taken);
  // Of the instruction there; `unknown` if that is no branch, or can't be had.
  branch_kind kind_at(thread_id thread, sequence_number sequence, std::uint64_t address);
  // If `address` held no code then: the last that it did hold.
  std::optional<unloaded_code> find_unloaded(thread_id thread, sequence_number sequence,
                                             std::uint64_t address);

  // The innermost inlined function first, and last the one that holds the code. Each line but the
  // first is that of an inlined call. Empty without debug information.
  std::span<const source_frame> source_frames(const place& where);

  // Files that are missing, changed or unreadable, a sentence each. Ask after resolving.
  [[nodiscard]] const std::vector<std::string>& warnings() const;

  // For the library's own analyses.
  class BTS_LOCAL implementation;
  implementation& internals() { return *state_; }

 private:
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
