// SPDX-License-Identifier: MIT
#include "file/chunk_writer.hpp"

#include <sys/random.h>
#include <zstd_errors.h>

#include <new>

#include "support/errors.hpp"

namespace bts::file {
namespace {

// The traced program waits for the writer, and higher levels gain little on predicted data.
constexpr int quick_compression = 1;
constexpr int thorough_compression = 9;

}  // namespace

chunk_writer::chunk_writer(output_file file)
    : file_(std::move(file)),
      compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx),
      compression_level_(quick_compression) {
  if (!compressor_) throw std::bad_alloc();
  if (getrandom(&file_id_, sizeof file_id_, GRND_NONBLOCK) < 0) file_id_ = getpid();
}

result<void> chunk_writer::write(const chunk_header& header,
                                 std::span<const byte_view> payload_parts) {
  return add_to_index(BTS_TRY(append(header, payload_parts)));
}

result<void> chunk_writer::copy(const chunk_header& header, byte_view stored_payload) {
  buffer_.resize(sizeof header);
  buffer_.insert(buffer_.end(), stored_payload.begin(), stored_payload.end());
  return add_to_index(BTS_TRY(append_buffer(header)));
}

void chunk_writer::compress_thoroughly() {
  compression_level_ = thorough_compression;
}

result<void> chunk_writer::add_to_index(const chunk_location& chunk) {
  unindexed_.push_back(chunk);
  return unindexed_.size() == max_index_entries ? write_index() : result<void>();
}

result<void> chunk_writer::seal() {
  BTS_TRY(write_index());
  BTS_TRY(append({.type = chunk_type::end, .first = last_index_}, {}));
  return {};
}

result<chunk_writer> chunk_writer::duplicate(const std::optional<std::string>& path) const {
  chunk_writer copy(BTS_TRY(file_.duplicate(path)));
  copy.file_id_ = file_id_;
  copy.next_serial_ = next_serial_;
  copy.last_index_ = last_index_;
  copy.unindexed_ = unindexed_;
  return copy;
}

result<chunk_location> chunk_writer::append(chunk_header header,
                                            std::span<const byte_view> payload_parts) {
  std::uint64_t plain_size = 0;
  for (const byte_view part : payload_parts) plain_size += part.size();
  if (plain_size > max_plain_size(header))
    return make_error(error_code::invalid_argument,
                      std::to_string(plain_size) + " bytes are too many for one chunk of a trace");
  buffer_.resize(sizeof header);
  for (const byte_view part : payload_parts)
    if (!part.empty()) BTS_TRY(compress_onto_buffer(part));
  header.plain_size = static_cast<std::uint32_t>(plain_size);
  return append_buffer(header);
}

// The buffer holds room for the header, and then the stored payload.
result<chunk_location> chunk_writer::append_buffer(chunk_header header) {
  if (file_.size() == 0) {
    file_header start;
    start.checksum = header_checksum(start);
    BTS_TRY(file_.write(bytes_of(start)));
  }

  const byte_view stored = byte_view(buffer_).subspan(sizeof header);
  header.file_id = file_id_;
  header.serial = next_serial_++;
  header.stored_size = static_cast<std::uint32_t>(stored.size());
  header.payload_checksum = checksum_of(stored);
  header.checksum = header_checksum(header);
  std::memcpy(buffer_.data(), &header, sizeof header);

  const chunk_location location{file_.size(), header};
  BTS_TRY(file_.write(buffer_));
  return location;
}

result<void> chunk_writer::compress_onto_buffer(byte_view part) {
  const std::size_t start = buffer_.size();
  buffer_.resize(start + ZSTD_compressBound(part.size()));
  const auto compress = [&] {
    return ZSTD_compressCCtx(compressor_.get(), &buffer_[start], buffer_.size() - start,
                             part.data(), part.size(), compression_level_);
  };
  std::size_t size = compress();
  // zstd allocates with malloc. As with operator new, the program gets its chance to make room.
  while (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation && std::get_new_handler()) {
    std::get_new_handler()();
    size = compress();
  }
  if (ZSTD_isError(size))
    return make_error(error_code::system,
                      std::string("cannot compress the trace: ") + ZSTD_getErrorName(size));
  buffer_.resize(start + size);
  return {};
}

result<void> chunk_writer::write_index() {
  const byte_view entries(reinterpret_cast<const std::uint8_t*>(unindexed_.data()),
                          unindexed_.size() * sizeof(chunk_location));
  const chunk_header header{.type = chunk_type::index,
                            .first = last_index_,
                            .count = static_cast<std::uint32_t>(unindexed_.size())};
  last_index_ = BTS_TRY(append(header, {&entries, 1})).offset;
  unindexed_.clear();
  return {};
}

}  // namespace bts::file
