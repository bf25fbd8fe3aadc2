// SPDX-License-Identifier: MIT
#include "analysis/core_file.hpp"

#include <sys/procfs.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/errors.hpp"

namespace bts {
namespace {

template <typename Value>
std::optional<Value> note_value(std::span<const std::uint8_t> contents) {
  Value value{};
  if (contents.size() != sizeof value) return std::nullopt;
  std::memcpy(&value, contents.data(), sizeof value);
  return value;
}

// Calls `visit(type, contents)` for those notes of a segment that the kernel labels "CORE".
template <typename Visit>
void for_each_core_note(Elf* elf, const GElf_Phdr& segment, Visit visit) {
  constexpr char owner[] = "CORE";
  Elf_Data* notes = elf_getdata_rawchunk(elf, static_cast<std::int64_t>(segment.p_offset),
                                         segment.p_filesz, ELF_T_NHDR);
  if (notes == nullptr) return;
  const auto* start = static_cast<const std::uint8_t*>(notes->d_buf);
  GElf_Nhdr note;
  std::size_t name = 0;
  std::size_t contents = 0;
  for (std::size_t next = 0; (next = gelf_getnote(notes, next, &note, &name, &contents)) != 0;)
    if (note.n_namesz == sizeof owner && std::memcmp(start + name, owner, sizeof owner) == 0)
      visit(note.n_type, std::span(start + contents, note.n_descsz));
}

}  // namespace

result<core_file> core_file::open(const std::string& path) {
  core_file core;
  core.image_ = BTS_TRY(elf_image::open(path));
  Elf* elf = core.image_->handle();
  GElf_Ehdr header;
  if (gelf_getehdr(elf, &header) == nullptr || header.e_type != ET_CORE)
    return make_error(error_code::bad_format, path + " is not a core dump",
                      "if it is compressed, unpack it first");
  if (core.image_->is_32_bit())
    return make_error(error_code::unsupported, path + " is the core dump of a 32-bit program",
                      "open the trace without it");
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    if (segment.p_filesz > 0 &&
        segment.p_offset + segment.p_filesz > core.image_->contents().size())
      return make_error(error_code::bad_format,
                        path + " is damaged or cut short: it lacks some of its memory",
                        "open the trace without it");
    if (segment.p_type == PT_NOTE)
      for_each_core_note(elf, segment,
                         [&](auto type, auto contents) { core.take_note(type, contents); });
  }
  if (core.threads_.empty())
    return make_error(error_code::bad_format, path + " is damaged or cut short: it has no threads");
  return core;
}

// A thread's notes follow its NT_PRSTATUS.
void core_file::take_note(std::uint32_t type, std::span<const std::uint8_t> contents) {
  if (type == NT_PRSTATUS) {
    if (const auto status = note_value<elf_prstatus>(contents))
      threads_.push_back(
          {status->pr_pid, status->pr_cursig, std::bit_cast<registers>(status->pr_reg)});
  } else if (!threads_.empty() && type == NT_FPREGSET) {
    if (contents.size() == sizeof(elf_fpregset_t))
      threads_.back().vector_state.assign(contents.begin(), contents.end());
  } else if (!threads_.empty() && type == NT_SIGINFO) {
    threads_.back().signal_info = note_value<siginfo_t>(contents);
  }
}

bool core_file::maps_any_of(address_range range) const {
  return std::ranges::any_of(image_->segments(), [&](const elf_segment& segment) {
    return range.overlaps({segment.address, segment.address + segment.memory_size});
  });
}

}  // namespace bts
