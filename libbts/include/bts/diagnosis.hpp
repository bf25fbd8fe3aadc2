// SPDX-License-Identifier: MIT
// Why a thread stopped: the kind of failure, the places concerned, and the records that show it.
// docs/views.md states the rules.
//
// Later versions may add enumerators to each enum here, so be ready for values that you don't know.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <bts/backtrace.hpp>
#include <bts/evidence.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>
#include <bts/timeline.hpp>

namespace bts {

enum class cause_kind : std::uint8_t {
  none,    // It runs on, or it exited with 0, or another thread ended the process.
  exit,    // With a status other than 0, and none of the causes below.
  signal,  // It was killed by one that was sent, or that struck another thread.

  // An instruction faulted.
  null_access,
  bad_access,
  stack_overflow,
  bus_error,
  protection_fault,
  illegal_instruction,
  division_error,
  arithmetic_error,

  // A branch led to where no code was.
  null_call,
  bad_branch,     // A call or a jump.
  bad_return,     // The return address had been overwritten.
  unloaded_code,  // Code had been there.

  // The program or its runtime found something wrong, and gave up.
  abort,
  assertion,
  stack_protector,
  buffer_overflow,  // Found by _FORTIFY_SOURCE.
  heap_corruption,  // Found by the allocator.
  uncaught_exception,
  panic,
  sanitizer,
};

// Why an address could not be used.
enum class address_state : std::uint8_t { unknown, non_canonical, unmapped, forbidden };

enum class clue_role : std::uint8_t {
  // The innermost place on the stack that is not in a language's runtime or standard library.
  // `target` is what it had called, unless it is the position itself.
  culprit,
  // If the culprit has no source line or lies in an installed library: the innermost place of which
  // neither is true. `target` is what it had called.
  own_caller,
  position,         // Where the signal struck, or else where the thread was.
  bad_branch,       // The branch that led to no code; `target` is where.
  unloaded_code,    // What had been at that address.
  unloader,         // Who took it away, maybe in another thread.
  expected_caller,  // Where the function whose frame was overwritten should have returned to.
  stray_return,     // Shortly before, this return went to `target`, which had not called it,
  stray_caller,     // and not to here.
  handler,          // The entry of the crash handler that ran after the fault,
  handler_call,     // and its call of `target`, with which it ended the process.
  main_return,      // The return from main.
  thrower,          // Of the last exception before an exit,
  catcher,          // and who caught it.
  failed_call,      // One of the last system calls that failed before an exit.
  // Printing a panic's backtrace can push the culprit out of the ring, while unwinding takes it off
  // the stack. This is then the culprit by what was printed: `printed` has it, and `at` is null.
  printed_culprit,
};

// One fact of a diagnosis. Only the library makes these, and may add fields.
struct clue {
  std::size_t size = sizeof(clue);
  clue_role role{};
  const place* at = nullptr;  // Null if the history does not reach that far back.
  // Which of resolver::source_frames(*at) is meant: inlined library code is looked past too.
  std::size_t inline_depth = 0;
  const place* target = nullptr;
  branch_kind kind = branch_kind::unknown;  // Of a bad branch.
  pid_t tid = 0;                            // 0 if it is not known.
  // The record that shows it or, if an event does, the record after that.
  std::optional<sequence_number> sequence;
  int signal = 0;  // For a handler, and for an expected caller that was a signal's trampoline.
  std::shared_ptr<const failed_call> call;  // For clue_role::failed_call.
  source_frame printed;                     // For clue_role::printed_culprit.
};

// Looks past crash handlers and the machinery of giving up, to the moment at which things went
// wrong. It never fails: what the trace does not show is left out. The resolver that it was made
// with must outlive it, and all that it hands out lasts as long as it does.
class BTS_API diagnosis {
 public:
  // Why the thread ended; for one that has not, where it is.
  static diagnosis of(resolver& code, thread_id thread);
  // For a thread of a session that is stopped for a signal which it has not been given yet.
  static diagnosis of(resolver& code, thread_id thread, const signal_delivered& pending);
  // Where the thread was just before record `sequence`. The kind is `none`. If the ring has lost
  // that record, a copy in the evidence may still have it; if not, the stack is empty.
  static diagnosis at(resolver& code, thread_id thread, sequence_number sequence);

  diagnosis(diagnosis&&) noexcept;
  diagnosis& operator=(diagnosis&&) noexcept;
  ~diagnosis();

  [[nodiscard]] const thread_info& thread() const;
  [[nodiscard]] cause_kind kind() const;
  // Whether the kind is one of a fault or of giving up, or the signal is one that dumps core.
  [[nodiscard]] bool is_crash() const;
  // The signal that struck this thread and stands for the failure, even if a handler took it. 0 if
  // there is none, and for SIGKILL, which strikes no thread in particular: see end().
  [[nodiscard]] int signal() const;
  // The address that could not be read, written or run.
  [[nodiscard]] std::optional<std::uint64_t> address() const;
  [[nodiscard]] address_state state_of_address() const;
  // How the thread ended after all; null if it has not.
  [[nodiscard]] const thread_ended* end() const;
  // Whether a crash handler returned to the fault, which then came again.
  [[nodiscard]] bool has_handler_returned() const;

  [[nodiscard]] std::span<const clue* const> clues() const;
  // The first clue with that role; null if there is none.
  [[nodiscard]] const clue* find(clue_role role) const;

  // Innermost first: the frames of crash handlers, abort, exit and the like, and then the rest.
  [[nodiscard]] std::span<const backtrace_frame* const> machinery() const;
  [[nodiscard]] std::span<const backtrace_frame* const> stack() const;
  // Whether the stack reaches the frame that the thread began with.
  [[nodiscard]] bool is_stack_complete() const;

  // What the thread did up to the moment. It has no records if the machinery has pushed them all
  // out of the ring. They may be from a history that was kept at a fault, so use code() for them.
  [[nodiscard]] const timeline& steps() const;
  [[nodiscard]] resolver& code() const;

  // For the library's own analyses.
  struct BTS_LOCAL findings;

 private:
  explicit diagnosis(std::unique_ptr<findings> found);
  std::unique_ptr<findings> found_;
};

// The threads that tell how a run ended, the most telling first: the crash of `first_process`,
// those of other processes, and then the threads that exited for it, were killed or ran on.
BTS_API std::vector<diagnosis> diagnose_run(resolver& code, pid_t first_process);

// The last record with which the thread entered a function. `pattern` is as for names_function().
BTS_API std::optional<sequence_number> find_last_call(resolver& code, thread_id thread,
                                                      std::string_view pattern);
// The same for a name that may lack its outer scopes, as "area" for "shape::area".
BTS_API std::optional<sequence_number> find_last_call_in_any_scope(resolver& code, thread_id thread,
                                                                   std::string_view name);
// Whether `pattern`, a whole name or one with wildcards, fits the function's name, signature or
// symbol. A compiler's specialised copies, such as "f.constprop.0", count as the function.
BTS_API bool names_function(std::string_view pattern, const function_info& function);

// The write in which the last occurrence of `text` begins; null if last_output() does not hold it.
BTS_API std::shared_ptr<const output_piece> find_output(
    const trace& source, std::string_view text,
    std::optional<thread_id> only_thread = std::nullopt);

// The enumerator's name.
BTS_API std::string_view name(cause_kind kind);
BTS_API std::string_view name(address_state state);
BTS_API std::string_view name(clue_role role);

}  // namespace bts
