// SPDX-License-Identifier: MIT
#include "record/resources.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <array>
#include <utility>

namespace bts::tool {
namespace {

// Either half is enough to save a thread: a block of records and its compressor.
constexpr std::size_t half_reserve_bytes = std::size_t{8} << 20;

std::array<void*, 2> spare_memory{MAP_FAILED, MAP_FAILED};
bool memory_ran_out = false;

void free_spare(void*& half) {
  if (half != MAP_FAILED) munmap(std::exchange(half, MAP_FAILED), half_reserve_bytes);
}

// operator new tries again when this returns, and throws if it then finds no handler.
void on_failed_allocation() {
  memory_ran_out = true;
  free_spare(spare_memory[0]);
  std::set_new_handler(nullptr);
}

}  // namespace

reserves::reserves() {
  getrlimit(RLIMIT_NOFILE, &inherited_descriptors_);
  const rlimit most{inherited_descriptors_.rlim_max, inherited_descriptors_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &most);
  // The pages are never touched, so they count against the limits but take no memory.
  for (void*& half : spare_memory)
    half = mmap(nullptr, half_reserve_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
  // The library's sampling thread would otherwise take 64 MiB of address space for a heap.
  mallopt(M_ARENA_MAX, 1);
  // Saving a process takes a few megabytes. Giving them back each time would cost a page fault for
  // every 170 records.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  std::set_new_handler(on_failed_allocation);
}

void reserves::restore_inherited_limit() const {
  setrlimit(RLIMIT_NOFILE, &inherited_descriptors_);
}

result<void> reserves::status() {
  if (memory_ran_out) return out_of_memory();
  return {};
}

void reserves::release() {
  for (void*& half : spare_memory) free_spare(half);
}

}  // namespace bts::tool
