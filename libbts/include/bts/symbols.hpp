// SPDX-License-Identifier: MIT
// What is known of a piece of code: its file, its function and its source line.
//
// Names and paths come from files that are not trusted, and may hold any bytes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <bts/event.hpp>
#include <bts/export.h>

namespace bts {

struct symbol_options {
  // The root of the traced machine's files, if that is not "/".
  std::string sysroot;
  // Searched for binaries and separate debug files, before /usr/lib/debug.
  std::vector<std::string> debug_directories;
  // Files that may be copies of traced binaries, under any name.
  std::vector<std::string> binaries;
  // Asks the servers in $DEBUGINFOD_URLS for what is missing. Nothing else uses the network.
  bool use_debuginfod = false;
  // The text of a process's perf map, or nothing. It need not outlive the call.
  std::function<std::string_view(pid_t)> jit_map;
};

// A loadable segment of an ELF image.
struct elf_segment {
  std::uint64_t address = 0;
  std::uint64_t offset = 0;  // From the start of the image.
  std::uint64_t file_size = 0;
  std::uint64_t memory_size = 0;
  bool executable = false;
};

// A program, a library, or memory without a file. One object, however often it was mapped.
struct module_info {
  std::string path;  // As it was recorded; "[anonymous]" if it had none.
  std::string name;  // The last part of the path.
  bytes build_id;
  bool has_file = false;    // It had one, or it had lost its name and a copy was found.
  bool is_runtime = false;  // The C or C++ runtime, the dynamic linker or the vDSO.
  // Empty unless the ELF image was found and its build id matches.
  std::vector<elf_segment> segments;

  // Whether both are one file, or copies of one build.
  [[nodiscard]] bool is_same_build(const module_info* other) const {
    return other == this || (other && !build_id.empty() && other->build_id == build_id);
  }
};

enum class function_origin : std::uint8_t {
  symbol,
  label,        // A symbol without a type or a size, which reaches to the next one.
  plt_entry,    // "puts@plt".
  jit_map,      // A line of a perf map.
  unwind_table  // Only its bounds are known, and it is called "file+0xOFFSET".
};

struct function_info {
  std::string name;       // Demangled, without parameters: "shape::area".
  std::string signature;  // Demangled: "shape::area(int) const".
  std::string symbol;     // As the linker knows it.
  const module_info* module = nullptr;
  std::uint64_t start = 0;  // An ELF address; a run-time address for jit_map.
  std::uint64_t size = 0;
  function_origin origin = function_origin::symbol;
  // "f" for "f.cold", which the compiler split off it; otherwise the function itself.
  const function_info* whole = nullptr;

  [[nodiscard]] bool has_name() const { return origin != function_origin::unwind_table; }
};

// A place in the source. Any part may be missing: empty, or 0.
struct source_frame {
  std::string function;
  std::string file;
  unsigned line = 0;
};

// A function's name or signature, cut down to `columns` for a terminal. A name that fits stays
// whole. Otherwise these go, in turn, until it does: what compilers add, such as "[abi:cxx11]", and
// the trait of a Rust method; nested and then all arguments, as in "vector<...>::at"; outer
// namespaces; the middle. Different functions may so get the same short name.
BTS_API std::string short_name(std::string_view name, std::size_t columns = 48);

}  // namespace bts
