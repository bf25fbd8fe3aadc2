// SPDX-License-Identifier: MIT
#include "symbols/code_module.hpp"

#include <algorithm>

namespace bts {
namespace {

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
    : finder_(finder), first_mapping_(mapping), binary_(finder.find_binary(mapping)) {
  path = mapping.path.empty() ? "[anonymous]" : mapping.path;
  name = path.substr(path.rfind('/') + 1);
  build_id = mapping.build_id;
  has_file = mapping.has_file || binary_;
  is_runtime = names_runtime(name);
  if (path == "[vdso]" && !saved.empty()) {
    saved_image_ = elf_image::from_bytes({saved.begin(), saved.end()});
    binary_ = saved_image_.get();
    build_id = binary_->build_id();
  }
  if (!binary_) return;
  segments = binary_->segments();
  go_table_ = go_table::find(*binary_);
}

const elf_image* code_module::debug_file() {
  if (!debug_file_)
    debug_file_ = binary_ && has_dwarf(*binary_)
                      ? nullptr
                      : finder_.find_debug_file(first_mapping_, *this, binary_);
  return *debug_file_;
}

source_lines* code_module::lines() {
  const elf_image* image = debug_file() ? debug_file() : binary_;
  if (!lines_ && image && has_dwarf(*image)) lines_.emplace(*this, *image, finder_);
  return lines_ ? &*lines_ : nullptr;
}

void code_module::find_all_files() {
  if (source_lines* found = lines()) found->find_split_units();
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
    const std::uint64_t first = page_floor(segment.address);
    const std::uint64_t end = page_ceiling(segment.address + segment.memory_size);
    if (segment.executable && end - first == mapping.end - mapping.start)
      return address - mapping.start + first;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> code_module::address_in(const code_mapping& mapping,
                                                     std::uint64_t elf_address) const {
  for (const elf_segment& segment : segments) {
    if (elf_address - segment.address >= segment.file_size) continue;
    const std::uint64_t distance =
        elf_address - segment.address + segment.offset - offset_in_image(mapping, mapping.start);
    if (distance < mapping.end - mapping.start) return mapping.start + distance;
  }
  return std::nullopt;
}

bool code_module::keeps_goroutine_in_register(std::uint64_t elf_address) const {
  if (!go_table_ || binary_->is_32_bit()) return false;
  const std::vector<source_frame> frames = go_table_->source_frames(elf_address);
  return !frames.empty() && frames.back().file.ends_with(".go");
}

function_table& code_module::functions() {
  if (!functions_)
    functions_.emplace(*this, binary_, debug_file(), go_table_ ? &*go_table_ : nullptr);
  return *functions_;
}

const std::vector<source_frame>& code_module::source_frames(std::uint64_t elf_address) {
  const auto [entry, is_new] = frames_by_address_.try_emplace(elf_address);
  if (is_new) entry->second = read_source_frames(elf_address);
  return entry->second;
}

std::vector<source_frame> code_module::read_source_frames(std::uint64_t elf_address) {
  std::vector<source_frame> frames;
  const function_info* function = functions().find(elf_address);
  if (lines()) frames = lines()->find(elf_address, function);
  if (frames.empty() && go_table_) frames = go_table_->source_frames(elf_address);
  if (!frames.empty() && function) frames.back().function = function->whole->name;
  return frames;
}

}  // namespace bts
