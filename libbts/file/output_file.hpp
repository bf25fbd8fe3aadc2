// SPDX-License-Identifier: MIT
// A file that takes the place of what is at its path only when told to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <bts/error.hpp>

#include "file/wire.hpp"
#include "support/unique_fd.hpp"

namespace bts::file {

// Bytes go to a file with no name, and publish() renames it into place. Where that can't be done,
// as in a folder that we can't write, publish() copies them over the old file. A pipe or a device
// is written at once.
class output_file {
 public:
  static result<output_file> create(const std::string& path);
  output_file(output_file&& other) noexcept;
  ~output_file();

  result<void> write(byte_view data);
  result<void> publish();
  // Some file systems report a full disk only now.
  result<void> close();
  // Another unpublished file with the same bytes so far, by default for the same path.
  [[nodiscard]] result<output_file> duplicate(const std::optional<std::string>& path) const;

  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  explicit output_file(std::string path) : path_(std::move(path)) {}
  result<void> stage(const std::string& real_path);
  bool rename_into_place();
  result<void> copy_into_place();
  [[nodiscard]] result<void> copy_to(int fd) const;
  [[nodiscard]] error write_error(int number) const;

  std::string path_;
  unique_fd fd_;
  std::uint64_t size_ = 0;
  bool published_ = false;
  unique_fd folder_;  // None if the bytes are staged in memory.
  std::string name_;
  std::string staged_name_;  // Empty while the staged file has no name.
};

// Whether an output_file, in any process, still has this file open.
bool is_being_written(int fd);

}  // namespace bts::file
