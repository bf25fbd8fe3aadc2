// SPDX-License-Identifier: MIT
#include "symbols/elf_image.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include <elfutils/libdwelf.h>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {

Elf_Data* elf_section::data() const {
  Elf_Data* found = header.sh_type == SHT_NOBITS ? nullptr : elf_getdata(handle, nullptr);
  return found && found->d_buf ? found : nullptr;
}

std::span<const std::uint8_t> elf_section::contents() const {
  const Elf_Data* found = data();
  if (!found) return {};
  return {static_cast<const std::uint8_t*>(found->d_buf), found->d_size};
}

result<std::unique_ptr<elf_image>> elf_image::open(const std::string& path, std::uint64_t offset) {
  const auto irregular = [&] {
    return make_error(error_code::bad_format, path + " is not a regular file");
  };
  // Opening a device can itself have an effect, so look first, and again afterwards.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno_error("cannot open " + path);
  if (!S_ISREG(status.st_mode)) return irregular();
  const unique_fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file || fstat(file.get(), &status) != 0) return errno_error("cannot open " + path);
  if (!S_ISREG(status.st_mode)) return irregular();
  const auto size = static_cast<std::size_t>(status.st_size);
  if (offset >= size) return make_error(error_code::bad_format, path + " is too short");

  // libelf rewrites a section's header when it decompresses the section.
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED) return errno_error("cannot read " + path);
  std::unique_ptr<elf_image> image(new elf_image);
  image->path_ = path;
  image->mapping_ = {static_cast<std::uint8_t*>(start), size};
  image->parse(image->mapping_.subspan(offset));
  return image;
}

std::unique_ptr<elf_image> elf_image::from_bytes(bytes contents) {
  std::unique_ptr<elf_image> image(new elf_image);
  image->owned_ = std::move(contents);
  image->parse(image->owned_);
  return image;
}

elf_image::~elf_image() {
  elf_end(elf_);
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

void elf_image::parse(std::span<std::uint8_t> image) {
  contents_ = image;
  elf_version(EV_CURRENT);
  elf_ = elf_memory(reinterpret_cast<char*>(image.data()), image.size());
  if (elf_kind(elf_) != ELF_K_ELF) return;

  const void* id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(elf_, &id); size > 0)
    build_id_.assign(static_cast<const std::uint8_t*>(id),
                     static_cast<const std::uint8_t*>(id) + size);

  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf_, index, &segment); ++index)
    if (segment.p_type == PT_LOAD)
      segments_.push_back({segment.p_vaddr, segment.p_offset, segment.p_filesz, segment.p_memsz,
                           (segment.p_flags & PF_X) != 0});

  std::size_t names = 0;
  if (elf_getshdrstrndx(elf_, &names) != 0) return;
  sections_.emplace_back();  // So that a section's number is its index.
  for (Elf_Scn* next = nullptr; (next = elf_nextscn(elf_, next));) {
    elf_section& added = sections_.emplace_back(elf_section{.handle = next});
    if (!gelf_getshdr(next, &added.header)) continue;
    if (const char* name = elf_strptr(elf_, names, added.header.sh_name)) added.name = name;
  }
}

const elf_section* elf_image::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &elf_section::name);
  return found == sections_.end() ? nullptr : &*found;
}

std::span<const std::uint8_t> elf_image::at_address(std::uint64_t address) const {
  for (const elf_segment& segment : segments_) {
    const std::uint64_t within = address - segment.address;
    const std::uint64_t offset = segment.offset + within;
    if (within < segment.file_size && offset < contents_.size())
      return contents_.subspan(offset,
                               std::min(segment.file_size - within, contents_.size() - offset));
  }
  return {};
}

}  // namespace bts
