// SPDX-License-Identifier: MIT
#include "symbols/code_module.hpp"

#include <algorithm>

namespace bts {
namespace {

constexpr std::uint64_t page_mask = 4095;

bool names_runtime(std::string_view name) {
  constexpr std::string_view prefixes[] = {"libc.so",    "libc-2.",      "ld-linux",  "ld-2.",
                                           "ld-musl",    "libm.so",      "libdl.so",  "librt.so",
                                           "libpthread", "libstdc++.so", "libc++.so", "libc++abi",
                                           "libgcc_s",   "[vdso]",       "[vsyscall]"};
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

bool has_dwarf(const elf_image& image) {
  return image.section(".debug_info") || image.section(".zdebug_info");
}

std::uint64_t offset_in_image(const code_mapping& mapping, std::uint64_t address) {
  return address - mapping.start + mapping.file_offset - mapping.image_offset;
}

}  // namespace

code_module::code_module(const code_mapping& mapping, std::span<const std::uint8_t> saved,
                         file_finder& finder)
    : finder_(finder), binary_(finder.find_binary(mapping)) {
  path = mapping.path.empty() ? "[anonymous]" : mapping.path;
  name = path.substr(path.rfind('/') + 1);
  build_id = mapping.build_id;
  has_file = mapping.has_file || binary_;
  is_runtime = names_runtime(name);
  if (path == "[vdso]" && !saved.empty()) {
    binary_ = elf_image::from_bytes({saved.begin(), saved.end()});
    build_id = binary_->build_id();
  }
  if (binary_) segments = binary_->segments();
}

const elf_image* code_module::debug_file() {
  if (!debug_file_)
    debug_file_ =
        binary_ && has_dwarf(*binary_) ? nullptr : finder_.find_debug_file(*this, binary_.get());
  return debug_file_->get();
}

std::span<const std::uint8_t> code_module::code(const code_mapping& mapping,
                                                std::uint64_t address) const {
  const std::uint64_t offset = offset_in_image(mapping, address);
  if (!binary_ || offset >= binary_->contents().size()) return {};
  return binary_->contents().subspan(offset);
}

std::optional<std::uint64_t> code_module::elf_address(const code_mapping& mapping,
                                                      std::uint64_t address) {
  const std::uint64_t offset = offset_in_image(mapping, address);
  for (const elf_segment& segment : segments)
    if (offset - segment.offset < segment.file_size)
      return offset - segment.offset + segment.address;
  if (binary_ || !debug_file()) return std::nullopt;

  // A debug file has lost the offsets, but a segment that was mapped whole is known by its size.
  for (const elf_segment& segment : debug_file()->segments()) {
    const std::uint64_t first = segment.address & ~page_mask;
    const std::uint64_t end = (segment.address + segment.memory_size + page_mask) & ~page_mask;
    if (segment.executable && end - first == mapping.end - mapping.start)
      return address - mapping.start + first;
  }
  return std::nullopt;
}

function_table& code_module::functions() {
  if (!functions_) functions_.emplace(*this, binary_.get(), debug_file());
  return *functions_;
}

std::vector<source_frame> code_module::source_frames(std::uint64_t elf_address) {
  const elf_image* image = debug_file() ? debug_file() : binary_.get();
  if (!image || !has_dwarf(*image)) return {};
  if (!lines_) lines_.emplace(*image, finder_);
  return lines_->find(elf_address);
}

}  // namespace bts
