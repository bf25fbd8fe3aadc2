// SPDX-License-Identifier: MIT
// A process as it stood at the end of a trace, for a debugger: its files, threads and memory.
//
// Only the library makes these structures, and later versions may add fields at their ends: keep
// the pointers. They last as long as the process_image.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

enum class image_role : std::uint8_t { library, program, dynamic_linker };

struct elf_file {
  std::span<const std::uint8_t> contents;
  std::string path;  // Of a file on this machine with just those contents; empty if there is none.
  bytes build_id;
};

// An ELF image, and where it was loaded. Addresses are the process's.
struct loaded_image {
  const module_info* module = nullptr;
  image_role role = image_role::library;
  bool was_unloaded = false;
  std::uint64_t load_bias = 0;  // What was added to the linker's addresses.
  std::uint64_t entry_point = 0;
  std::uint64_t dynamic_section = 0;  // 0 if it has none.
  const elf_file* binary = nullptr;
  // Its separate debug file, and the file that dwz moved shared parts to, as far as they were
  // found.
  std::vector<const elf_file*> debug_files;
};

// What is known of a thread at its end, or at the end of the trace if that came first.
struct final_thread {
  thread_info thread;
  bool is_32_bit = false;
  bool is_in_core = false;
  int fatal_signal = 0;  // If it was this thread that the signal struck.
  // If the trace does not say where the thread ended, the last address that it is known to have
  // reached.
  std::uint64_t pc = 0;
  std::optional<std::uint64_t> stack_pointer;
  std::optional<registers> regs;
  bytes vector_state;  // The FXSAVE area; empty if it is not known.
  std::optional<siginfo_t> signal_info;
};

// One address space has to stand for the whole history. It holds the code that was there at the end
// and, where nothing has taken its place, the code that had been unloaded last.
//
// The resolver must outlive it. Use both from one thread at a time.
class BTS_API process_image {
 public:
  // Of the last program that `pid` ran. `core_path`, unless empty, names the core dump in which the
  // trace ends.
  //
  // Fails with not_found if the trace has no such process or the program's file can't be had. For
  // the core, it fails with not_found, permission_denied or system if that can't be read, with
  // bad_format if it is no core, with unsupported if it is a 32-bit one, and with invalid_argument
  // if it comes from another run.
  static result<process_image> create(resolver& code, pid_t pid, const std::string& core_path = {});

  process_image(process_image&&) noexcept;
  process_image& operator=(process_image&&) noexcept;
  ~process_image();

  // The program comes first. Those whose files can't be had are missing: see resolver::warnings().
  [[nodiscard]] std::span<const loaded_image* const> images() const;
  // In order of appearance, ended ones included. Of several with one kernel id, only the last.
  [[nodiscard]] std::span<const final_thread* const> threads() const;

  // Returns how many bytes from `address` on are known, as `viewer`, one of threads(), last saw
  // them. Those are code, constants, and what the trace has of that thread's stack; and all of the
  // core, if it is in it.
  std::size_t read_memory(thread_id viewer, std::uint64_t address,
                          std::span<std::uint8_t> out) const;

  // Whether read_memory() gives the very code that `thread` ran just before record `sequence`, from
  // the instruction at `first` to the one at `last`.
  [[nodiscard]] bool holds_code(thread_id thread, sequence_number sequence, std::uint64_t first,
                                std::uint64_t last) const;

 private:
  class BTS_LOCAL implementation;
  explicit process_image(std::unique_ptr<implementation> state);
  std::unique_ptr<implementation> state_;
};

// The process that a debugger should open if none is named: `first` if it crashed or no other did,
// and otherwise the last that crashed.
BTS_API pid_t process_to_debug(const trace& source, pid_t first);

}  // namespace bts
