// SPDX-License-Identifier: MIT
// Each step from a frame to its caller is libdw's, if the code has call frame information. Code
// that has none, such as a JIT's or stripped Go, is taken to keep a frame pointer, unless the word
// at the stack pointer shows that the innermost function has no frame at all.
#include "analysis/unwinder.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/code_reader.hpp"
#include "analysis/frame_rules.hpp"
#include "analysis/resolver_state.hpp"
#include "x86/registers.hpp"

namespace bts {
namespace {

// These run their callees on the system stack, where their own callers are not. Their call frame
// information does not say so, and would lead to stale words.
bool switches_go_stacks(const place& at) {
  if (!at.function) return false;
  std::string_view name = at.function->name;
  if (name.ends_with(".abi0")) name = name.substr(0, name.rfind('.'));
  return name == "runtime.systemstack" || name == "runtime.mcall" || name == "runtime.morestack";
}

// Go's runtime begins each goroutine with a return address that nothing describes as the last.
bool ends_goroutine(const place& at) {
  return at.function && at.function->name.starts_with("runtime.goexit") && at.function_offset <= 1;
}

class stack_unwinder {
 public:
  stack_unwinder(resolver& code, thread_id thread, const saved_stack& stack)
      : code_(code.internals()), thread_(thread), stack_(stack) {}

  unwound_stack run() {
    frame_registers innermost(stack_.regs, stack_.is_32_bit);
    if (!stack_.has_all_registers) {
      const auto stack_pointer = innermost.stack_pointer();
      innermost = {innermost.pc, stack_.is_32_bit};
      innermost.stack_pointer() = stack_pointer;
    }
    return unwind_from({innermost, true});
  }

 private:
  struct cursor {
    frame_registers regs;
    bool is_interrupted = false;  // If not, the program counter is a return address.
    bool is_guessed = false;
  };
  struct found_rule {
    frame_rules::rule rule = frame_rules::rule::none;
    frame_rules* rules = nullptr;
    bool is_outermost = false;
    bool switches_stacks = false;
  };
  enum class callee_match { no, perhaps, yes };

  unwound_stack unwind_from(cursor frame) {
    // Nearly every step uses up a word, so only a circle could go on for longer.
    const std::size_t most_frames = stack_.words.size() + 16;
    unwound_stack out;
    if (!is_in_trial_) out.frames.reserve(most_frames);
    while (out.frames.size() < most_frames) {
      const place& at = locate(frame.regs.pc - (frame.is_interrupted ? 0 : 1));
      out.frames.push_back({frame.regs.pc, &at, false, frame.is_guessed});
      const found_rule& found = rule_for(at);
      out.is_complete = found.is_outermost;
      if (out.is_complete) break;
      if (found.switches_stacks) {
        const std::optional<cursor> caller = goroutine_behind(frame, at);
        if (!caller) break;
        frame = *caller;
        continue;
      }
      if (auto struck = through_signal_frame(frame.regs)) {  // Stopped in the trampoline itself.
        frame = {*struck, true};
        continue;
      }
      std::optional<cursor> caller = caller_of(frame, at);
      if (!caller && !frame.regs.frame_pointer()) caller = caller_by_search(frame, at);
      if (!caller) break;
      frame = *caller;
      if (auto struck = through_signal_frame(frame.regs)) {
        out.frames.back().is_handler = true;
        frame = {*struck, true};
      }
    }
    return out;
  }

  // Go's call frame information leaves the frame pointer as it was in the innermost frame. Its
  // chain runs up the system stack, and then on in the goroutine. The other switches leave the
  // goroutine.
  std::optional<cursor> goroutine_behind(cursor frame, const place& at) {
    if (!at.function->name.starts_with("runtime.systemstack")) return std::nullopt;
    const std::uint64_t word = frame.regs.word_size();
    const std::uint64_t top = frame.regs.stack_pointer().value_or(0);
    std::uint64_t link = frame.regs.frame_pointer().value_or(0);
    for (std::uint64_t floor = stack_pointer(stack_.regs); link >= floor && link < top;) {
      floor = link + word;
      link = read_(link);
    }
    cursor caller{frame.regs, false, true};
    caller.regs.pc = read_(link + word);
    caller.regs.stack_pointer() = link + 2 * word;
    caller.regs.frame_pointer() = read_(link);
    return locate(caller.regs.pc).mapping ? std::optional(caller) : std::nullopt;
  }

  std::optional<frame_registers> through_signal_frame(frame_registers& regs) {
    if (regs.pc == no_trampoline_) return std::nullopt;
    const auto [entry, is_new] = code_at_.try_emplace(regs.pc);
    if (is_new) entry->second = code_from(regs.pc);
    std::optional<frame_registers> struck = unwind_signal_frame(entry->second, regs, read_);
    if (!struck && regs.stack_pointer()) no_trampoline_ = regs.pc;
    return struck;
  }

  std::optional<cursor> caller_of(cursor& frame, const place& at) {
    std::optional<cursor> caller;
    if (const found_rule& found = rule_for(at); found.rules) {
      if (auto regs = found.rules->caller_of(frame.regs, at.elf_address.value_or(0), read_))
        caller = {*regs};
    } else {
      caller = guess_caller(frame, at);
    }
    return caller && locate(caller->regs.pc).mapping ? caller : std::nullopt;
  }

  std::optional<cursor> guess_caller(cursor& frame, const place& at) {
    const std::uint64_t word = frame.regs.word_size();
    const std::uint64_t stack_pointer = frame.regs.stack_pointer().value_or(0);
    const std::uint64_t frame_pointer = frame.regs.frame_pointer().value_or(0);
    const callee_match on_top =
        frame.is_interrupted ? match_callee(read_(stack_pointer), at) : callee_match::no;
    const bool has_chain = locate(read_(frame_pointer + word)).mapping != nullptr;
    const bool is_frameless = on_top == callee_match::yes || (on_top == callee_match::perhaps &&
                                                              (!has_chain || !may_have_frame(at)));
    if (!is_frameless && !has_chain) return std::nullopt;

    const std::uint64_t slot = is_frameless ? stack_pointer : frame_pointer + word;
    cursor caller{frame.regs, false, true};
    caller.regs.pc = read_(slot);
    caller.regs.stack_pointer() = slot + word;
    if (!is_frameless) caller.regs.frame_pointer() = read_(frame_pointer);
    return caller;
  }

  bool may_have_frame(const place& at) {
    if (!at.function) return at.mapping != nullptr;
    return at.function_offset > 0 &&
           begins_by_saving_frame_pointer(code_from(at.address - at.function_offset));
  }

  // Of a sleeping thread only the stack pointer is known, and the first function that needs its
  // frame pointer finds it just below its return address. Stale return addresses lie about too, so
  // one that does not name the function must lead all the way out.
  std::optional<cursor> caller_by_search(cursor frame, const place& at) {
    const auto first = std::ranges::lower_bound(
        stack_.words, frame.regs.stack_pointer().value_or(UINT64_MAX), {}, &stack_word::address);
    int trials_left = 16;
    for (const callee_match wanted : {callee_match::yes, callee_match::perhaps}) {
      for (const stack_word& word : std::span(first, stack_.words.end())) {
        if (match_callee(word.value, at) != wanted) continue;
        if (trials_left-- == 0) return std::nullopt;
        frame.regs.frame_pointer() = word.address - frame.regs.word_size();
        std::optional<cursor> caller = caller_of(frame, at);
        if (!caller || !caller->regs.frame_pointer()) continue;
        caller->is_guessed = true;
        if (wanted == callee_match::yes) return caller;
        if (std::exchange(is_in_trial_, true)) return std::nullopt;
        const bool leads_out = unwind_from(*caller).is_complete;
        is_in_trial_ = false;
        if (leads_out) return caller;
      }
    }
    return std::nullopt;
  }

  // Whether `return_address` follows a call of the function that holds `callee`.
  callee_match match_callee(std::uint64_t return_address, const place& callee) {
    constexpr std::uint64_t shortest_call = 2, longest_call = 8;
    if (!locate(return_address).mapping) return callee_match::no;
    const function_info* wanted = callee.function ? callee.function->whole : nullptr;
    code_reader reader(code_, thread_, stack_.sequence);
    callee_match best = callee_match::no;
    for (std::uint64_t length = shortest_call; length <= longest_call; ++length) {
      const fetched_instruction call = reader.fetch(return_address - length);
      if (call.length != length) continue;
      if (call.kind == branch_kind::indirect_call) best = callee_match::perhaps;
      if (call.kind != branch_kind::call || !call.target) continue;
      const place& target = locate(*call.target);
      if (target.address == callee.address || (wanted && target.function == wanted))
        return callee_match::yes;
      if (target.is_stub() || !wanted) best = callee_match::perhaps;
    }
    return best;
  }

  const found_rule& rule_for(const place& at) {
    const auto [entry, is_new] = rule_at_.try_emplace(&at);
    found_rule& found = entry->second;
    if (!is_new) return found;
    const auto look_in = [&](const elf_image* image) {
      if (!image) return false;
      frame_rules& rules = rules_of_.try_emplace(image, *image).first->second;
      const frame_rules::rule rule = rules.rule_at(*at.elf_address);
      if (rule != frame_rules::rule::none) found = {rule, &rules};
      return rule != frame_rules::rule::none;
    };
    if (at.elf_address && !look_in(known(at).owner->binary()))
      look_in(known(at).owner->debug_file());
    found.is_outermost = found.rule == frame_rules::rule::outermost || ends_goroutine(at);
    found.switches_stacks = switches_go_stacks(at);
    return found;
  }

  // A word that was not kept is no address, and reads as 0. Most lie near the one read before.
  std::uint64_t word_at(std::uint64_t address) {
    constexpr std::size_t reach = 8;
    std::span<const stack_word> words = stack_.words;
    if (last_read_ >= reach && last_read_ + reach < words.size() &&
        words[last_read_ - reach].address <= address &&
        address <= words[last_read_ + reach].address)
      words = words.subspan(last_read_ - reach, 2 * reach + 1);
    const auto found = std::ranges::lower_bound(words, address, {}, &stack_word::address);
    if (found == words.end()) return 0;
    last_read_ = static_cast<std::size_t>(&*found - stack_.words.data());
    return found->address == address ? found->value : 0;
  }

  const place& locate(std::uint64_t address) {
    return code_.locate(thread_, stack_.sequence, address);
  }

  std::span<const std::uint8_t> code_from(std::uint64_t address) {
    return code_.code(thread_, code_.timeline(thread_).at(address, stack_.sequence), address);
  }

  resolver::implementation& code_;
  thread_id thread_;
  const saved_stack& stack_;
  word_reader read_ = [this](std::uint64_t address) { return word_at(address); };
  std::size_t last_read_ = 0;  // An index of the stack's words.
  std::map<const elf_image*, frame_rules> rules_of_;
  std::unordered_map<const place*, found_rule> rule_at_;
  std::unordered_map<std::uint64_t, std::span<const std::uint8_t>> code_at_;
  std::uint64_t no_trampoline_ = 0;  // The last address that was seen to hold none.
  bool is_in_trial_ = false;
};

}  // namespace

unwound_stack unwind(resolver& code, thread_id thread, const saved_stack& stack) {
  return stack_unwinder(code, thread, stack).run();
}

}  // namespace bts
