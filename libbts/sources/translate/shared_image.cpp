// SPDX-License-Identifier: MIT
#include "sources/translate/shared_image.hpp"

#include <unistd.h>

#include <algorithm>

#include "maps/mapped_files.hpp"
#include "sources/step/rseq_guard.hpp"

namespace bts::translate {
namespace {

constexpr std::uint64_t image_chunk_bytes = 4 * page_size;

}  // namespace

shared_image::identity shared_image::identify(const code_area& area) {
  return {area.file, area.version, area.range.start - area.displacement, area.range.size(),
          area.range.end <= INT32_MAX ? area.range.start : 0};
}

address_range shared_image::range() const {
  const std::uint64_t start = (std::uint64_t{2} * number_ + 1) << (number_shift - 1);
  return {start, start + what_.size};
}

bool shared_image::read_chunk(int file, std::uint64_t position, bytes& out) const {
  out.resize(std::min(image_chunk_bytes, what_.size - position));
  const ssize_t count =
      pread(file, out.data(), out.size(), static_cast<off_t>(what_.file_offset + position));
  if (count < 0) return false;
  out.resize(count);
  out.resize(page_ceiling(count));
  return true;
}

bool shared_image::matches(int file) const {
  bytes now;
  return std::ranges::all_of(chunks_, [&](const auto& known) {
    return read_chunk(file, known.first, now) && now == known.second;
  });
}

shared_image::reader::reader(shared_image& image, pid_t tid, const code_area& area)
    : image_(image), tid_(tid), area_(area) {
  range = image.range();
  placed = {std::nullopt, range.start,
            binding_tables_start + offsetof(binding_tables, slots) +
                image.number_ * sizeof(binding_tables::slot)};
  if (image.what_.fixed_address != 0) placed.bias = image.what_.fixed_address - range.start;
  rseq_signature = customary_rseq_signature;
}

// No descriptor is kept beyond one region: it would keep a file system from being unmounted.
const bytes* shared_image::reader::chunk(std::uint64_t position) {
  if (const auto known = image_.chunks_.find(position); known != image_.chunks_.end())
    return &known->second;
  if (!file_) file_ = open_mapped_file(tid_, area_.mapping->path, area_.file);
  bytes contents;
  has_failed_ |= version_of(file_.get()) != image_.what_.version ||
                 !image_.read_chunk(file_.get(), position, contents);
  return has_failed_ ? nullptr : &(image_.chunks_[position] = std::move(contents));
}

std::size_t shared_image::reader::read(std::uint64_t address, std::span<std::uint8_t> out) {
  std::size_t done = 0;
  while (done < out.size()) {
    const std::uint64_t position = address + done - range.start;
    const std::uint64_t within = position % image_chunk_bytes;
    const bytes* contents = chunk(position - within);
    if (contents == nullptr || contents->size() <= within) break;
    const std::size_t count = std::min(out.size() - done, contents->size() - within);
    std::copy_n(&(*contents)[within], count, &out[done]);
    done += count;
  }
  return done;
}

}  // namespace bts::translate
