// SPDX-License-Identifier: MIT
#include "condition.hpp"

#include <vector>

namespace bts::gdb {
namespace {

using word = std::uint64_t;
using signed_word = std::int64_t;

// Each instruction adds at most one word to the stack, so this bounds that too.
constexpr int max_instructions = 10'000;

enum class opcode : std::uint8_t {
  add = 0x02,
  subtract,
  multiply,
  divide_signed,
  divide,
  remainder_signed,
  remainder,
  shift_left,
  shift_right_signed,
  shift_right,
  logical_not = 0x0e,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  equal,
  less_signed,
  less,
  sign_extend,
  load_8,
  load_16,
  load_32,
  load_64,
  jump_if = 0x20,
  jump,
  constant_8,
  constant_16,
  constant_32,
  constant_64,
  read_register,
  end,
  duplicate,
  drop,
  zero_extend,
  swap,
  pick = 0x32,
  rotate,
};

// For the families of four opcodes that differ in width.
std::size_t width(opcode code, opcode narrowest) {
  return std::size_t{1} << (static_cast<int>(code) - static_cast<int>(narrowest));
}

// clang-format off
std::optional<word> calculate(opcode code, word a, word b) {
  using enum opcode;
  const auto signed_a = static_cast<signed_word>(a);
  const auto signed_b = static_cast<signed_word>(b);
  if (code >= divide_signed && code <= remainder && b == 0) return std::nullopt;
  if (code >= shift_left && code <= shift_right && b >= 64) return std::nullopt;
  switch (code) {
    case add:                return a + b;
    case subtract:           return a - b;
    case multiply:           return a * b;
    // The processor traps on the least number divided by -1.
    case divide_signed:      return signed_b == -1 ? -a : static_cast<word>(signed_a / signed_b);
    case remainder_signed:   return signed_b == -1 ? 0 : signed_a % signed_b;
    case divide:             return a / b;
    case remainder:          return a % b;
    case shift_left:         return a << b;
    case shift_right_signed: return signed_a >> b;
    case shift_right:        return a >> b;
    case bit_and:            return a & b;
    case bit_or:             return a | b;
    case bit_xor:            return a ^ b;
    case equal:              return a == b;
    case less_signed:        return signed_a < signed_b;
    case less:               return a < b;
    default:                 return std::nullopt;
  }
}
// clang-format on

std::optional<word> extend(word value, word bits, bool with_sign) {
  if (bits == 0) return std::nullopt;
  if (bits >= 64) return value;
  const word unused = 64 - bits;
  value <<= unused;
  return with_sign ? static_cast<word>(static_cast<signed_word>(value) >> unused) : value >> unused;
}

class machine {
 public:
  machine(std::string_view code, const condition_context& context)
      : code_(code), context_(context) {}

  std::optional<word> run() {
    for (int count = 0; count < max_instructions && !failed_; ++count) {
      const auto code = static_cast<opcode>(fetch(1));
      if (code == opcode::end) return peek(0);
      execute(code);
    }
    return std::nullopt;
  }

 private:
  // Operands are big-endian.
  word fetch(std::size_t size) {
    word value = 0;
    failed_ |= next_ + size > code_.size();
    while (!failed_ && size-- > 0) value = value << 8 | static_cast<std::uint8_t>(code_[next_++]);
    return value;
  }

  [[nodiscard]] std::optional<word> peek(word depth) const {
    if (depth >= stack_.size()) return std::nullopt;
    return stack_[stack_.size() - 1 - depth];
  }

  word pop() {
    const auto top = peek(0);
    failed_ |= !top;
    if (top) stack_.pop_back();
    return top.value_or(0);
  }

  void push(std::optional<word> value) {
    failed_ |= !value;
    stack_.push_back(value.value_or(0));
  }

  // Moves the top word below the `depth` words under it.
  void sink(std::size_t depth) {
    const word top = pop();
    failed_ |= depth > stack_.size();
    if (!failed_) stack_.insert(stack_.end() - static_cast<std::ptrdiff_t>(depth), top);
  }

  void jump_when(bool taken) {
    const word target = fetch(2);
    if (taken) next_ = target;
  }

  // clang-format off
  void execute(opcode code) {
    using enum opcode;
    if (code >= load_8 && code <= load_64)
      return push(context_.read_memory(pop(), width(code, load_8)));
    if (code >= constant_8 && code <= constant_64) return push(fetch(width(code, constant_8)));
    switch (code) {
      case logical_not:   return push(pop() == 0);
      case bit_not:       return push(~pop());
      case sign_extend:   return push(extend(pop(), fetch(1), true));
      case zero_extend:   return push(extend(pop(), fetch(1), false));
      case jump_if:       return jump_when(pop() != 0);
      case jump:          return jump_when(true);
      case read_register: return push(context_.read_register(fetch(2)));
      case duplicate:     return push(peek(0));
      case pick:          return push(peek(fetch(1)));
      case drop:          return static_cast<void>(pop());
      case swap:          return sink(1);
      case rotate:        return sink(2);
      default:            break;
    }
    const word right = pop();
    push(calculate(code, pop(), right));
  }
  // clang-format on

  std::string_view code_;
  const condition_context& context_;
  std::size_t next_ = 0;
  std::vector<word> stack_;
  bool failed_ = false;
};

}  // namespace

std::optional<std::uint64_t> evaluate_condition(std::string_view bytecode,
                                                const condition_context& context) {
  return machine(bytecode, context).run();
}

}  // namespace bts::gdb
