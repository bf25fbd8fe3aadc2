// SPDX-License-Identifier: MIT
#include "symbols/elf_image.hpp"

#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include <elfutils/libdwelf.h>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"
#include "symbols/byte_reader.hpp"

namespace bts {
namespace {

// ELFCOMPRESS_ZSTD, which glibc's header has only since 2.37 and libelf since 0.189.
constexpr std::uint64_t compressed_with_zstd = 2;

// More than zlib can achieve, and than any real section does: a size beyond it is forged.
std::uint64_t max_expansion(std::span<const std::uint8_t> stored) {
  return (std::uint64_t{1} << 20) + 1100 * stored.size();
}

// Empty if it fails.
bytes decompress(std::uint64_t method, std::span<const std::uint8_t> stored, std::uint64_t size) {
  if (size > max_expansion(stored)) return {};
  bytes plain(size);
  uLongf filled = size;
  if (method == compressed_with_zstd)
    filled = ZSTD_decompress(plain.data(), size, stored.data(), stored.size());
  else if (method != ELFCOMPRESS_ZLIB ||
           uncompress(plain.data(), &filled, stored.data(), stored.size()) != Z_OK)
    return {};
  return filled == size ? std::move(plain) : bytes();
}

// The contents begin with an Elf32_Chdr or an Elf64_Chdr: method, size and alignment.
bytes decompress_section(std::span<const std::uint8_t> stored, bool is_32_bit) {
  const unsigned word_size = is_32_bit ? 4 : 8;
  byte_reader header(stored);
  const auto method = static_cast<std::uint32_t>(header.fixed(word_size));
  const std::uint64_t size = header.fixed(word_size);
  header.skip(word_size);
  return decompress(method, stored.subspan(header.position()), size);
}

// The older form, in a section named ".zdebug_*": "ZLIB", and the size in big-endian order.
bytes decompress_gnu_section(std::span<const std::uint8_t> stored) {
  byte_reader header(stored, 4);
  const std::uint64_t size = __builtin_bswap64(header.fixed(8));
  return decompress(ELFCOMPRESS_ZLIB, stored.subspan(header.position()), size);
}

// An xz stream does not say at its start how long its contents are, so the room is doubled.
bytes decompress_xz(std::span<const std::uint8_t> stored) {
  for (std::size_t room = 8 * stored.size() + 1; room <= max_expansion(stored); room *= 2) {
    bytes plain(room);
    std::uint64_t memory_limit = std::uint64_t{256} << 20;
    std::size_t taken = 0, filled = 0;
    const lzma_ret status =
        lzma_stream_buffer_decode(&memory_limit, 0, nullptr, stored.data(), &taken, stored.size(),
                                  plain.data(), &filled, room);
    plain.resize(status == LZMA_OK ? filled : 0);
    if (status != LZMA_BUF_ERROR) return plain;
  }
  return {};
}

}  // namespace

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

  // Writable for the sake of debug_section(), and of libelf, which rewrites section headers.
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED) return errno_error("cannot read " + path);
  std::unique_ptr<elf_image> image(new elf_image);
  image->path_ = path;
  image->mapping_ = {static_cast<std::uint8_t*>(start), size};
  image->parse(image->mapping_.subspan(offset));
  return image;
}

std::unique_ptr<elf_image> elf_image::from_bytes(bytes contents, std::string path) {
  std::unique_ptr<elf_image> image(new elf_image);
  image->path_ = std::move(path);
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
    if ((added.header.sh_flags & SHF_EXECINSTR) != 0)
      code_ranges_.push_back({added.header.sh_addr, added.header.sh_addr + added.header.sh_size});
  }
}

// The C library has an interpreter too, and is told apart by its SONAME.
bool elf_image::is_program() const {
  GElf_Ehdr header;
  if (gelf_getehdr(elf_, &header) != nullptr && header.e_type == ET_EXEC) return true;
  bool has_interpreter = false;
  bool has_soname = false;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf_, index, &segment) != nullptr; ++index) {
    has_interpreter |= segment.p_type == PT_INTERP;
    if (segment.p_type != PT_DYNAMIC) continue;
    Elf_Data* entries = elf_getdata_rawchunk(elf_, static_cast<std::int64_t>(segment.p_offset),
                                             segment.p_filesz, ELF_T_DYN);
    GElf_Dyn entry;
    for (int next = 0; gelf_getdyn(entries, next, &entry) != nullptr; ++next) {
      if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE) != 0) return true;
      has_soname |= entry.d_tag == DT_SONAME;
    }
  }
  return has_interpreter && !has_soname;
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

bool elf_image::holds_code(std::uint64_t address) const {
  return std::ranges::any_of(code_ranges_,
                             [&](const address_range& range) { return range.contains(address); });
}

std::span<std::uint8_t> elf_image::debug_section(const std::string& name) const {
  const elf_section* plain = section(name);
  const elf_section* found = plain ? plain : section(".z" + name.substr(1));
  if (!found || found->header.sh_type == SHT_NOBITS) return {};
  const auto stored = part_of(contents_, found->header.sh_offset, found->header.sh_size);
  if (plain && (plain->header.sh_flags & SHF_COMPRESSED) == 0) return stored;
  const auto [entry, is_new] = decompressed_.try_emplace(name);
  if (is_new)
    entry->second =
        plain ? decompress_section(stored, is_32_bit()) : decompress_gnu_section(stored);
  return entry->second;
}

std::unique_ptr<elf_image> elf_image::mini_debug_info() const {
  const elf_section* found = section(".gnu_debugdata");
  return found ? from_bytes(decompress_xz(found->contents())) : nullptr;
}

}  // namespace bts
