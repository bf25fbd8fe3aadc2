// SPDX-License-Identifier: MIT
#include "analysis/final_code.hpp"

#include <algorithm>
#include <ranges>

namespace bts {
namespace {

// Later than any record, and short of the end of all_time.
constexpr sequence_number after_all_records = UINT64_MAX - 1;

// The mappings of the thread's last program, oldest first.
std::vector<const code_mapping*> mappings_since_exec(std::span<const event> events) {
  std::vector<const code_mapping*> mappings;
  for (const event& happened : events) {
    if (std::holds_alternative<program_executed>(happened.what)) mappings.clear();
    if (const auto* mapped = std::get_if<code_mapped>(&happened.what))
      mappings.push_back(mapped->mapping.get());
  }
  return mappings;
}

// Whether an address holds the same byte of the same file under both, or no file's under either.
bool is_same_placement(const code_mapping& a, const code_mapping& b) {
  return a.path == b.path && a.build_id == b.build_id && a.code_checksum == b.code_checksum &&
         (!a.has_file || a.start - a.file_offset == b.start - b.file_offset);
}

image_role role_of_image(const elf_image& binary, std::string_view name) {
  if (binary.is_program()) return image_role::program;
  const bool is_linker = name.starts_with("ld-") || name.starts_with("ld.so");
  return is_linker ? image_role::dynamic_linker : image_role::library;
}

// The link to it is a file name and a build id.
const elf_image* supplement_of(const elf_image& debug_file, file_finder& finder) {
  const std::span<const std::uint8_t> link = debug_file.debug_section(".gnu_debugaltlink");
  const auto name_end = std::ranges::find(link, 0);
  if (name_end == link.end()) return nullptr;
  return finder.find_supplement(debug_file, {link.begin(), name_end}, {name_end + 1, link.end()});
}

}  // namespace

final_code::final_code(resolver::implementation& code, thread_id witness, const core_file* core)
    : code_(code), witness_(witness), core_(core) {
  const auto mappings = mappings_since_exec(code.source().events(witness));
  // What is still there has the first claim to its addresses, and then what was loaded last.
  for (const code_mapping* mapping : mappings)
    if (code.timeline(witness).at(mapping->start, after_all_records).mapping == mapping)
      add_image(*mapping, false);
  for (const code_mapping* mapping : mappings | std::views::reverse) add_image(*mapping, true);

  for (const placed_image& image : images_) listed_.push_back(&image);
  std::ranges::stable_partition(listed_,
                                [](auto* image) { return image->role == image_role::program; });
}

void final_code::add_image(const code_mapping& mapping, bool was_unloaded) {
  if (image_in({mapping.start, mapping.end}) != nullptr) return;
  // The vDSO's image is in the trace, from the moment at which it is saved.
  code_state state = code_.timeline(witness_).at(mapping.start, after_all_records);
  state.mapping = &mapping;
  code_module& module = code_.module_of(witness_, state);
  const elf_image* binary = module.binary();
  GElf_Ehdr header;
  if (binary == nullptr || gelf_getehdr(binary->handle(), &header) == nullptr) return;

  // A mapping begins at a page boundary, and its segment may begin anywhere in that page.
  const std::uint64_t offset = mapping.file_offset - mapping.image_offset;
  const auto segment = std::ranges::find_if(module.segments, [&](const elf_segment& each) {
    return each.executable && offset >= page_floor(each.offset) &&
           offset < each.offset + each.file_size;
  });
  if (segment == module.segments.end()) return;

  placed_image image;
  image.module = &module;
  image.role = role_of_image(*binary, module.name);
  image.was_unloaded = was_unloaded;
  image.load_bias = mapping.start - (segment->address - segment->offset + offset);
  image.entry_point = image.load_bias + header.e_entry;
  read_segments(image, *binary);

  if (image_in(image.extent) != nullptr) return;
  if (was_unloaded && core_ != nullptr && core_->maps_any_of(image.extent)) return;
  const auto is_program = [](const placed_image& each) { return each.role == image_role::program; };
  if (is_program(image) && std::ranges::any_of(images_, is_program))
    image.role = image_role::library;
  image.binary = describe_file(*binary, mapping.image_offset == 0);
  const elf_image* debug = module.debug_file();
  for (const elf_image* file :
       {debug, supplement_of(debug != nullptr ? *debug : *binary, code_.modules().finder())})
    if (file != nullptr) image.debug_files.push_back(describe_file(*file));
  images_.push_back(std::move(image));
}

const elf_file* final_code::describe_file(const elf_image& file, bool is_whole_file) {
  const bool can_be_opened = is_whole_file && file.is_on_disk();
  return &files_.emplace_back(
      elf_file{file.contents(), can_be_opened ? file.path() : "", file.build_id()});
}

void final_code::read_segments(placed_image& image, const elf_image& binary) {
  image.extent = {UINT64_MAX, 0};
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(binary.handle(), index, &segment) != nullptr; ++index) {
    const std::uint64_t address = image.load_bias + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) image.dynamic_section = address;
    if (segment.p_type != PT_LOAD) continue;
    image.extent = {std::min(image.extent.start, address),
                    std::max(image.extent.end, address + segment.p_memsz)};
    if ((segment.p_flags & (PF_W | PF_X)) == 0)
      image.constants.push_back({address, binary.at_address(segment.p_vaddr)});
  }
}

const final_code::placed_image* final_code::image_in(address_range range) const {
  const auto found = std::ranges::find_if(
      images_, [&](const placed_image& image) { return image.extent.overlaps(range); });
  return found == images_.end() ? nullptr : &*found;
}

// Unloaded code counts only if it belongs to the image that is listed there, or if it had no file
// and nothing is known to be there now.
code_state final_code::state_at(std::uint64_t address) const {
  const code_timeline& changes = code_.timeline(witness_);
  const code_state now = changes.at(address, after_all_records);
  if (now.mapping != nullptr) return now;
  auto removed = changes.last_removal(address, after_all_records);
  if (!removed) return {};
  removed->was.same_until = std::min(removed->was.same_until, now.same_until);
  if (const placed_image* image = image_in({address, address + 1}))
    return image->module == &code_.module_of(witness_, removed->was) ? removed->was : code_state{};
  const bool is_free = core_ == nullptr || !core_->maps_any_of({address, address + 1});
  return is_free && !removed->was.mapping->has_file ? removed->was : code_state{};
}

std::span<const std::uint8_t> final_code::contents_of(const code_state& state,
                                                      std::uint64_t address) const {
  if (state.mapping == nullptr) return {};
  const auto dumped =
      core_ != nullptr ? core_->memory_at(address) : std::span<const std::uint8_t>();
  if (dumped.empty()) return code_.code(witness_, state, address);
  return dumped.first(std::min<std::uint64_t>(dumped.size(), state.same_until - address));
}

std::span<const std::uint8_t> final_code::code_at(std::uint64_t address) const {
  return contents_of(state_at(address), address);
}

std::span<const std::uint8_t> final_code::constants_at(std::uint64_t address) const {
  const placed_image* image = image_in({address, address + 1});
  if (image == nullptr || image->was_unloaded) return {};
  for (const auto& [start, contents] : image->constants)
    if (address - start < contents.size()) return contents.subspan(address - start);
  return {};
}

bool final_code::holds(thread_id thread, sequence_number sequence, std::uint64_t first,
                       std::uint64_t last) const {
  const code_timeline& changes = code_.timeline(thread);
  std::uint64_t end = last + 1;
  // Code in a file is the same as a whole or not at all, but a copy may differ in a single operand.
  if (changes.at(last, sequence).copy != nullptr || state_at(last).copy != nullptr)
    end = last + std::max<std::uint64_t>(
                     1, code_.shape(thread, sequence, code_.locate(thread, sequence, last)).length);

  for (std::uint64_t address = first; address < end;) {
    const code_state then = changes.at(address, sequence);
    // A thread that has jumped to where there is no code has run none there.
    if (then.mapping == nullptr) return first == last;
    const code_state now = state_at(address);
    if (then.ambiguous || now.mapping == nullptr || !is_same_placement(*then.mapping, *now.mapping))
      return false;
    const auto ran = code_.code(thread, then, address);
    const auto shown = contents_of(now, address);
    const std::size_t size = std::min({ran.size(), shown.size(), end - address});
    if (size == 0 || !std::ranges::equal(ran.first(size), shown.first(size))) return false;
    address += size;
  }
  return true;
}

}  // namespace bts
