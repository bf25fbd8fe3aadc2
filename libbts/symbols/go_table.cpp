// SPDX-License-Identifier: MIT
#include "symbols/go_table.hpp"

#include <algorithm>
#include <ranges>

#include "symbols/byte_reader.hpp"

namespace bts {
namespace {

constexpr std::uint64_t magic_since_1_18 = 0xfffffff0, magic_since_1_20 = 0xfffffff1;
constexpr std::size_t max_inlined_depth = 256;

// The 32-bit fields of a function's description, the runtime's `_func`, that all versions share.
enum class go_field : std::uint8_t { name = 1, files = 5, lines, series_count, unit };

std::uint64_t u32_at(std::span<const std::uint8_t> array, std::uint64_t index) {
  return byte_reader(array, 4 * index).fixed(4);
}

std::uint64_t field_of(std::span<const std::uint8_t> description, go_field field) {
  return u32_at(description, static_cast<std::uint64_t>(field));
}

// The magic, two bytes of padding, the size of the shortest instruction and that of a pointer.
bool begins_go_table(std::span<const std::uint8_t> data, unsigned word_size) {
  byte_reader header(data);
  const std::uint64_t magic = header.fixed(4);
  return (magic == magic_since_1_18 || magic == magic_since_1_20) && header.fixed(2) == 0 &&
         header.byte() == 1 && header.byte() == word_size;
}

}  // namespace

std::optional<go_table> go_table::find(const elf_image& image) {
  if (!image.section(".go.buildinfo") && !image.section(".gopclntab")) return std::nullopt;
  const unsigned word_size = image.is_32_bit() ? 4 : 8;
  // An external linker merges the table of a position-independent program into .data.rel.ro.
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
    const elf_section* section = image.section(name);
    const auto contents = section ? section->contents() : byte_span();
    for (std::size_t at = 0; at < contents.size(); at += word_size)
      if (begins_go_table(contents.subspan(at), word_size))
        return go_table(image, section->header.sh_addr + at);
  }
  return std::nullopt;
}

go_table::go_table(const elf_image& image, std::uint64_t address)
    : image_(&image), word_size_(image.is_32_bit() ? 4 : 8) {
  const byte_span table = image.at_address(address);
  byte_reader header(table);
  is_since_1_20_ = header.fixed(4) == magic_since_1_20;
  header.skip(4);
  count_ = header.fixed(word_size_);
  header.skip(word_size_);  // The number of files.
  text_start_ = header.fixed(word_size_);
  for (byte_span* part : {&names_, &unit_files_, &file_names_, &series_, &functions_})
    *part = part_of(table, header.fixed(word_size_));

  const byte_span module_data = find_module_data(address);
  const auto module_word = [&](std::uint64_t index) {
    return byte_reader(module_data, index * word_size_).fixed(word_size_);
  };
  constexpr std::uint64_t text_word = 22, function_data_word = 38, words_added_in_1_20 = 2;
  if (text_start_ == 0) text_start_ = module_word(text_word);
  function_data_start_ =
      module_word(function_data_word + (is_since_1_20_ ? words_added_in_1_20 : 0));
  // A linker may leave those addresses to the loader. No names are better than shifted ones.
  count_ = image.holds_code(text_start_) ? std::min(count_, functions_.size() / 8) : 0;
}

// The runtime's `moduledata` has no symbol left, but begins with pointers to the table and to its
// names.
go_table::byte_span go_table::find_module_data(std::uint64_t table_address) const {
  const std::uint64_t names_address =
      table_address + (names_.data() - image_->at_address(table_address).data());
  for (const char* name : {".go.module", ".noptrdata"}) {
    const elf_section* section = image_->section(name);
    const auto contents = section ? section->contents() : byte_span();
    for (std::size_t at = 0; at < contents.size(); at += word_size_) {
      byte_reader words(contents, at);
      if (words.fixed(word_size_) == table_address && words.fixed(word_size_) == names_address)
        return contents.subspan(at);
    }
  }
  return {};
}

// The list of functions has a start and the offset of a description for each, and then their end.
std::uint64_t go_table::start_of(std::uint64_t index) const {
  return text_start_ + u32_at(functions_, 2 * index);
}

go_table::byte_span go_table::description_of(std::uint64_t index) const {
  return part_of(functions_, u32_at(functions_, 2 * index + 1));
}

std::vector<go_table::function> go_table::functions() const {
  std::vector<function> found;
  for (std::uint64_t index = 0; index < count_ && start_of(index) <= start_of(index + 1); ++index)
    found.push_back({start_of(index), start_of(index + 1) - start_of(index),
                     byte_reader(names_, field_of(description_of(index), go_field::name)).text()});
  return found;
}

// A series gives a value for each offset in a function, as pairs of a change of the value and the
// number of bytes for which it then holds. Yields -1 for none.
std::int64_t go_table::value_at(std::uint64_t series, std::uint64_t offset) const {
  if (series == 0) return -1;
  byte_reader reader(series_, series);
  std::uint32_t value = -1;
  for (std::uint64_t end = 0; !reader.at_end();) {
    const auto change = static_cast<std::uint32_t>(reader.leb128());
    if (change == 0 && end != 0) break;
    value += (change >> 1) ^ -(change & 1);
    end += reader.leb128();
    if (offset < end) return static_cast<std::int32_t>(value);
  }
  return -1;
}

source_frame go_table::line_at(byte_span description, std::uint64_t offset) const {
  const std::int64_t file = value_at(field_of(description, go_field::files), offset);
  const std::int64_t line = value_at(field_of(description, go_field::lines), offset);
  if (file < 0 || line < 0) return {};
  const std::uint64_t name = u32_at(unit_files_, field_of(description, go_field::unit) + file);
  return {.file = std::string(byte_reader(file_names_, name).text()),
          .line = static_cast<unsigned>(line)};
}

std::vector<source_frame> go_table::source_frames(std::uint64_t address) const {
  if (count_ == 0 || address < start_of(0) || address >= start_of(count_)) return {};
  const auto indexes = std::views::iota(std::uint32_t{1}, static_cast<std::uint32_t>(count_));
  const std::uint64_t index =
      std::partition_point(indexes.begin(), indexes.end(),
                           [&](std::uint32_t next) { return start_of(next) <= address; }) -
      indexes.begin();
  const byte_span description = description_of(index);
  std::uint64_t offset = address - start_of(index);
  std::vector<source_frame> frames = {line_at(description, offset)};
  if (frames[0].file.empty()) return {};

  // After the fixed fields come more series, and then offsets of other data. One series says which
  // inlined call each instruction belongs to, and one piece of data lists those calls.
  constexpr std::uint64_t inlined_series = 2, inlined_data = 3;
  const byte_span extras = part_of(description, is_since_1_20_ ? 44 : 40);
  const std::uint64_t series_count = field_of(description, go_field::series_count);
  if (series_count <= inlined_series) return frames;
  const byte_span calls =
      image_->at_address(function_data_start_ + u32_at(extras, series_count + inlined_data));
  while (frames.size() < max_inlined_depth) {
    const std::int64_t number = value_at(u32_at(extras, inlined_series), offset);
    if (number < 0) break;
    if (function_data_start_ == 0) return {};  // The line is that of an unknown function.
    // In both layouts, the function's name is followed by the offset of its call.
    byte_reader call(calls, is_since_1_20_ ? 16 * number + 4 : 20 * number + 12);
    frames.back().function = byte_reader(names_, call.fixed(4)).text();
    offset = call.fixed(4);
    frames.push_back(line_at(description, offset));
  }
  return frames;
}

}  // namespace bts
