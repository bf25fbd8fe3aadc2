// SPDX-License-Identifier: MIT
#include "sources/translate/code_pages.hpp"

#include <algorithm>
#include <cstring>

namespace bts::translate {

const code_pages::window& code_pages::around(std::uint64_t pc, const code_region& mapping,
                                             const process_memory& memory,
                                             std::uint32_t rseq_signature) {
  std::unique_ptr<window>& slot = windows_[pc / page_size % windows_.size()];
  if (!slot) slot = std::make_unique<window>();
  window& held = *slot;
  const std::uint64_t start = page_floor(pc);
  const std::size_t size = std::min<std::uint64_t>(held.code.size(), mapping.range.end - start);
  if (held.wanted.start == start && held.size == size && held.rseq_signature == rseq_signature) {
    return held;
  }
  held.wanted = {start, start + size};
  held.size = memory.read(start, std::span(held.code).first(size)).size();
  held.rseq_signature = rseq_signature;
  held.has_rseq_signature =
      memmem(held.code.data(), held.size, &rseq_signature, sizeof rseq_signature) != nullptr;
  return held;
}

void code_pages::forget(address_range changed) {
  for (const std::unique_ptr<window>& held : windows_) {
    if (held && held->wanted.overlaps(changed)) held->size = 0;
  }
}

}  // namespace bts::translate
