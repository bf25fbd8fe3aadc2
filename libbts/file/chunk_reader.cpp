// SPDX-License-Identifier: MIT
#include "file/chunk_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <new>

#include "file/output_file.hpp"
#include "support/errors.hpp"

namespace bts::file {
namespace {

// How far into a file without a header to look for a sign that it is a trace all the same.
constexpr std::uint64_t recognition_limit = 16 << 20;

bool is_content(const chunk_location& chunk) {
  return chunk.header.type != chunk_type::index && chunk.header.type != chunk_type::end;
}

std::string damaged_bytes(std::uint64_t begin, std::uint64_t end) {
  return "bytes " + std::to_string(begin) + " to " + std::to_string(end - 1) + " are damaged";
}

}  // namespace

chunk_reader::chunk_reader(unique_fd fd, std::uint64_t size)
    : fd_(std::move(fd)), size_(size), decompressor_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!decompressor_) throw std::bad_alloc();
}

result<chunk_reader> chunk_reader::open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  unique_fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  struct stat facts{};
  if (!fd || fstat(fd.get(), &facts) != 0) return errno_error("cannot read " + path);
  if (!S_ISREG(facts.st_mode))
    return make_error(error_code::bad_format, path + " is not a regular file");
  chunk_reader reader(std::move(fd), facts.st_size);
  BTS_TRY(reader.check_file_header(path));
  return reader;
}

result<void> chunk_reader::check_file_header(const std::string& path) {
  file_header header{.magic = {}};
  const bool has_magic = read_at(0, &header, sizeof header) && header.magic == file_magic;
  const bool is_whole = has_magic && header.checksum == header_checksum(header);
  if (is_whole && header.version != format_version)
    return make_error(error_code::unsupported,
                      path + " has format version " + std::to_string(header.version) +
                          ", and this build reads version " + std::to_string(format_version),
                      "use a later btstrace");
  const auto first = find_chunk(sizeof header, recognition_limit);
  if (first) file_id_ = first->header.file_id;
  if (is_whole) return {};
  if (!first)
    return make_error(error_code::bad_format,
                      path + (size_ == 0 ? " is empty, not a trace file" : " is not a trace file"),
                      "make one with 'btstrace record'");
  damage_.add("the file's header is damaged");
  return {};
}

bool chunk_reader::read_at(std::uint64_t offset, void* out, std::size_t size) const {
  if (offset > size_ || size > size_ - offset) return false;
  for (std::size_t done = 0; done < size;) {
    const ssize_t got = pread(fd_.get(), static_cast<char*>(out) + done, size - done,
                              static_cast<off_t>(offset + done));
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(got, 0);
  }
  return true;
}

std::optional<chunk_location> chunk_reader::chunk_at(std::uint64_t offset) const {
  chunk_location chunk{offset};
  if (!read_at(offset, &chunk.header, sizeof chunk.header) || !is_valid(chunk.header) ||
      chunk.header.file_id != file_id_.value_or(chunk.header.file_id))
    return std::nullopt;
  return chunk;
}

// The first valid header at or after `from`, looking about as far as `limit`.
std::optional<chunk_location> chunk_reader::find_chunk(std::uint64_t from,
                                                       std::uint64_t limit) const {
  if (auto chunk = chunk_at(from)) return chunk;
  constexpr std::uint64_t stride = 4096;
  std::array<std::uint8_t, stride + chunk_magic.size() - 1> window;
  for (; from < std::min(limit, size_); from += stride) {
    const auto seen = std::span(window).first(std::min(window.size(), size_ - from));
    if (!read_at(from, seen.data(), seen.size())) continue;
    for (auto at = seen.begin();; ++at) {
      at = std::search(at, seen.end(), chunk_magic.begin(), chunk_magic.end());
      if (at == seen.end()) break;
      if (auto chunk = chunk_at(from + (at - seen.begin()))) return chunk;
    }
  }
  return std::nullopt;
}

std::optional<byte_view> chunk_reader::load(const chunk_location& chunk) {
  const chunk_header& header = chunk.header;
  if (chunk.end() > size_) return std::nullopt;
  stored_.resize(sizeof header + header.stored_size);
  const byte_view payload = byte_view(stored_).subspan(sizeof header);
  if (!read_at(chunk.offset, stored_.data(), stored_.size()) ||
      checksum_of(payload) != header.payload_checksum)
    return std::nullopt;
  // The index has a copy of the header, so the payload is good even so.
  if (std::memcmp(stored_.data(), &header, sizeof header) != 0)
    damage_.add(damaged_bytes(chunk.offset, chunk.offset + sizeof header) + ", at no loss");

  plain_.resize(header.plain_size);
  if (ZSTD_decompressDCtx(decompressor_.get(), plain_.data(), plain_.size(), payload.data(),
                          payload.size()) != plain_.size())
    return std::nullopt;
  return plain_;
}

std::vector<chunk_location> chunk_reader::locate_chunks() {
  auto indexed = read_indexes();
  return indexed ? std::move(*indexed) : scan();
}

// Walks back from the end. Chunks may not overlap, which bounds their number by the file's size.
std::optional<std::vector<chunk_location>> chunk_reader::read_indexes() {
  auto link = chunk_at(size_ - sizeof(chunk_header));
  if (!link || link->header.type != chunk_type::end) return std::nullopt;
  std::vector<chunk_location> chunks;
  std::uint64_t limit = link->offset;
  const auto fits = [&limit](const chunk_location& chunk) {
    return chunk.offset < limit && chunk.end() <= std::exchange(limit, chunk.offset);
  };
  do {
    link = chunk_at(link->header.first);
    if (!link || link->header.type != chunk_type::index || !fits(*link)) return std::nullopt;
    const auto payload = load(*link);
    if (!payload || payload->size() != link->header.count * sizeof(chunk_location))
      return std::nullopt;
    for (std::size_t entry = link->header.count; entry-- > 0;) {
      chunk_location& chunk = chunks.emplace_back();
      std::memcpy(&chunk, &(*payload)[entry * sizeof chunk], sizeof chunk);
      if (!is_valid(chunk.header) || !fits(chunk)) return std::nullopt;
    }
  } while (link->header.first != 0);
  std::ranges::reverse(chunks);
  return chunks;
}

std::vector<chunk_location> chunk_reader::scan() {
  std::vector<chunk_location> found;
  std::size_t sealed = 0;
  std::uint64_t from = sizeof(file_header);
  while (const auto chunk = find_chunk(from, size_)) {
    // Unless another chunk follows at once, bytes may have been cut out of this one. Its size
    // would then lead past the start of the next.
    const bool is_followed = chunk_at(chunk->end()).has_value();
    if (!is_followed) {
      const auto next = find_chunk(chunk->offset + 1, chunk->end());
      from = next ? next->offset : size_;
      if (next ? next->offset < chunk->end() : chunk->end() > size_) continue;
    }
    from = chunk->end();
    if (!found.empty() && chunk->header.serial <= found.back().header.serial) continue;
    file_id_ = chunk->header.file_id;
    found.push_back(*chunk);
    if (chunk->header.type == chunk_type::end) sealed = found.size();
  }
  // What follows the last checkpoint of a recording that goes on is not damage.
  if (sealed > 0 && is_being_written(fd_.get())) {
    found.resize(sealed);
    size_ = found.back().end();
  }
  check_scan(found);
  std::erase_if(found, [](const chunk_location& chunk) { return !is_content(chunk); });
  return found;
}

void chunk_reader::check_scan(std::span<const chunk_location> found) {
  std::uint64_t offset = sizeof(file_header);
  std::uint32_t serial = 0;
  for (const chunk_location& chunk : found) {
    if (chunk.offset != offset)
      damage_.add(damaged_bytes(offset, chunk.offset));
    else if (chunk.header.serial != serial)
      damage_.add("a part of the file is missing before byte " + std::to_string(offset));
    else if (chunk.header.type == chunk_type::index && !load(chunk))
      damage_.add(damaged_bytes(chunk.offset, chunk.end()) + ", at no loss");
    offset = chunk.end();
    serial = chunk.header.serial + 1;
  }
  const bool is_sealed = !found.empty() && found.back().header.type == chunk_type::end;
  if (is_sealed && offset == size_) return;
  const char* cause = is_being_written(fd_.get()) ? "is still being written" : "is truncated";
  damage_.add(std::string("the file ") + cause + ": whatever came after byte " +
              std::to_string(offset) + " is missing");
}

}  // namespace bts::file
