// SPDX-License-Identifier: MIT
#include "analysis/thread_stack.hpp"

#include "analysis/resolver_state.hpp"

namespace bts {

thread_stack::depth thread_stack::find_plain_return(const place& target) const {
  const std::size_t base = chain_base();
  return returns_to(base, target.address) ? depth(base) : std::nullopt;
}

thread_stack::depth thread_stack::find_return_address(const place& target) const {
  for (std::size_t index = frames.size(); --index > floor;)
    if (returns_to(index, target.address)) return index;
  return std::nullopt;
}

thread_stack::depth thread_stack::find_saved_context(const place& target) const {
  for (std::size_t index = contexts.size(); index-- > 0;)
    if (contexts[index].address == target.address) return contexts[index].depth;
  return std::nullopt;
}

// In a recursion, only the exception tables tell which of a function's frames catches.
thread_stack::depth thread_stack::find_landing_pad(const place& target) const {
  const unwind_table* table =
      target.elf_address ? known(target).owner->functions().unwinding() : nullptr;
  if (!table) return std::nullopt;
  for (std::size_t index = frames.size(); --index > floor;) {
    const place& site = *frames[index].call_site;
    if (site.module == target.module && site.elf_address &&
        table->landing_pad(*site.elf_address) == target.elf_address)
      return index;
  }
  return std::nullopt;
}

thread_stack::depth thread_stack::find_function(const place& target) const {
  const function_info* wanted = whole_function(&target);
  if (!wanted || target.is_function_entry()) return std::nullopt;
  for (std::size_t size = frames.size(); size > floor; --size) {
    const place* calling = size < frames.size() ? frames[size].call_site : nullptr;
    if (whole_function(frames[size - 1].entry) == wanted || whole_function(calling) == wanted)
      return size;
  }
  return std::nullopt;
}

}  // namespace bts
