// SPDX-License-Identifier: MIT
#include "analysis/machinery.hpp"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <ranges>
#include <utility>

namespace bts {
namespace {

using name_list = std::initializer_list<std::string_view>;

// A name in a list that ends in '*' stands for all that begin so.
bool is_listed(std::string_view name, name_list list) {
  return std::ranges::any_of(list, [name](std::string_view listed) {
    return listed.ends_with('*') ? name.starts_with(listed.substr(0, listed.size() - 1))
                                 : name == listed;
  });
}

bool is_library_name(std::string_view name) {
  // Rust writes a trait's method as "<Type as Trait>::method". It belongs to the type.
  name.remove_prefix(std::min(name.find_first_not_of("<&"), name.size()));
  const name_list c_and_cpp = {"_start",    "_dl_start_user", "__libc_*",     "__cxa_*",
                               "_Unwind_*", "std::*",         "__gnu_cxx::*", "__cxxabiv1::*"};
  const name_list rust = {"core::*",         "alloc::*", "panic_abort::*",
                          "panic_unwind::*", "__rust*",  "rust_panic"};
  const name_list go = {"runtime.*", "runtime/*", "internal/*", "syscall.*", "gogo", "panic"};
  const name_list sanitizers = {"__asan*", "__ubsan*",     "__tsan*",         "__msan*",
                                "__lsan*", "__sanitizer*", "__interceptor_*", "___interceptor_*"};
  return is_listed(name, c_and_cpp) || is_listed(name, rust) || is_listed(name, go) ||
         is_listed(name, sanitizers);
}

// Inlined functions are often named without their namespace, so their files must tell.
bool is_library_file(std::string_view file) {
  // Clang reaches GCC's headers by "/usr/bin/../lib/gcc/".
  return is_listed(file, {"/usr/include/*", "/usr/lib/*", "/usr/bin/../*", "/rustc/*",
                          "/usr/src/rustc-*", "/usr/local/go/src/*"});
}

bool is_library_module(const module_info& module) {
  return is_listed(module.name, {"libasan.*", "libubsan.*", "libtsan.*", "liblsan.*",
                                 "libclang_rt.*", "libstd-*"});
}

// Rust prints "   4: work" above "       at src/main.rs:8:21", and Go "main.work(0x96)" above
// "\t/src/main.go:21 +0x1a".
std::optional<source_frame> parse_printed_frame(std::string_view upper, std::string_view lower) {
  const bool is_go = lower.starts_with('\t');
  lower.remove_prefix(std::min(lower.find_first_not_of(" \t"), lower.size()));
  const std::size_t name_edge = is_go ? upper.rfind('(') : upper.find(": ");
  const std::size_t colon = lower.find(':');
  if ((!is_go && !lower.starts_with("at ")) || name_edge == std::string_view::npos ||
      colon == std::string_view::npos)
    return std::nullopt;
  source_frame frame{std::string(is_go ? upper.substr(0, name_edge) : upper.substr(name_edge + 2)),
                     std::string(lower.substr(0, colon).substr(is_go ? 0 : 3))};
  std::from_chars(lower.data() + colon + 1, lower.data() + lower.size(), frame.line);
  return frame.line != 0 ? std::optional(frame) : std::nullopt;
}

}  // namespace

std::string_view name_at(const place& where) {
  if (!where.function || !where.function->has_name()) return {};
  const std::string_view name = where.function->whole->name;
  return name.substr(0, name.rfind("@plt"));
}

cause_kind failure_announced_by(const place& where) {
  const std::string_view name = name_at(where);
  if (is_listed(name, {"__asan_report_*", "__asan::Report*", "__ubsan_handle_*", "__msan_warning*",
                       "__tsan::ReportRace", "__tsan::OutputReport", "__sanitizer::Die",
                       "__sanitizer::Abort", "__sanitizer::internal__exit"}))
    return cause_kind::sanitizer;
  if (is_listed(name, {"core::panicking::*", "std::panicking::begin_panic*",
                       "std::panicking::rust_panic*", "rust_begin_unwind", "rust_panic",
                       "__rustc::rust_*", "runtime.gopanic", "runtime.fatalpanic*",
                       "runtime.fatalthrow*", "runtime.throw", "runtime.fatal", "_serverPanic"}))
    return cause_kind::panic;
  if (is_listed(name, {"__cxa_throw", "__cxa_rethrow", "_Unwind_Resume", "std::rethrow_exception",
                       "__cxa_call_terminate", "__clang_call_terminate"}))
    return cause_kind::uncaught_exception;
  if (is_listed(name, {"__assert_fail", "__assert_perror_fail", "std::__glibcxx_assert_fail",
                       "g_assertion_message*", "_serverAssert*", "node::Assert"}))
    return cause_kind::assertion;
  if (is_listed(name, {"__stack_chk_fail*"})) return cause_kind::stack_protector;
  if (name == "__chk_fail") return cause_kind::buffer_overflow;
  if (name == "malloc_printerr") return cause_kind::heap_corruption;
  if (is_listed(name, {"abort", "std::terminate", "std::process::abort", "Py_FatalError",
                       "_Py_FatalError*", "VMError::report_and_die", "node::Abort",
                       "node::OOMErrorHandler", "node::OnFatalError", "V8_Fatal", "bugReportEnd"}))
    return cause_kind::abort;
  if (is_listed(name, {"raise", "gsignal", "kill", "pthread_kill", "tgkill"}))
    return cause_kind::signal;
  if (is_listed(name, {"exit", "_exit", "_Exit", "quick_exit", "std::process::exit", "os.Exit",
                       "runtime.exit", "runtime.exit.abi0", "Py_Exit"}))
    return cause_kind::exit;
  return cause_kind::none;
}

std::optional<std::size_t> own_inline_depth(resolver& code, const place& where) {
  if (!where.mapping || where.is_runtime() || is_library_module(*where.module)) return std::nullopt;
  const std::span<const source_frame> frames = code.source_frames(where);
  if (frames.empty()) {
    // In a static program, nothing but its reserved name shows the C library's code.
    const std::string_view name = name_at(where);
    if (is_library_name(name) || name.starts_with("__")) return std::nullopt;
    return 0;
  }
  // The program's code may also be inlined into the library's, as a lambda is into std::thread.
  for (std::size_t depth = 0; depth < frames.size(); ++depth)
    if (!is_library_name(frames[depth].function) && !is_library_file(frames[depth].file))
      return depth;
  return std::nullopt;
}

std::optional<source_frame> own_frame_in_panic_text(std::string_view text) {
  std::optional<std::size_t> start;
  for (const std::string_view heading : {"stack backtrace:\n", "panic: ", "fatal error: "})
    if (const std::size_t found = text.rfind(heading); found != std::string_view::npos)
      start = std::max(start.value_or(0), found);
  std::string_view previous;
  for (const auto part : text.substr(start.value_or(text.size())) | std::views::split('\n')) {
    const std::string_view row(part.begin(), part.end());
    const std::optional<source_frame> frame =
        parse_printed_frame(std::exchange(previous, row), row);
    if (frame && !is_library_name(frame->function) && !is_library_file(frame->file)) return frame;
  }
  return std::nullopt;
}

bool fails_for_earlier_report(const place& where) {
  return name_at(where) == "__tsan::finalize";
}

bool starts_main(const place& where) {
  return name_at(where).starts_with("__libc_start_main");
}

bool is_dynamic_linker(const place& where) {
  return where.module && where.module->is_runtime && where.module->name.starts_with("ld-");
}

bool is_installed_library(const place& where) {
  return where.module && is_listed(where.module->path, {"/usr/lib/*", "/usr/lib64/*", "/lib/*"});
}

bool throws_exception(const place& where) {
  return is_listed(name_at(where), {"__cxa_throw", "rust_panic", "__rustc::rust_panic"});
}

bool catches_exception(const place& where) {
  return is_listed(name_at(where),
                   {"__cxa_begin_catch", "__rust_panic_cleanup", "__rustc::__rust_panic_cleanup"});
}

bool turns_fault_into_panic(const place& where) {
  return name_at(where) == "runtime.sigpanic";
}

}  // namespace bts
