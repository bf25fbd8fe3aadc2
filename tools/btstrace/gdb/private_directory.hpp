// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <bts/error.hpp>

namespace bts::gdb {

// A directory under $TMPDIR or /tmp that only we can enter. It is removed with all that is in it.
class private_directory {
 public:
  static result<private_directory> create();
  private_directory(private_directory&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~private_directory();

  [[nodiscard]] std::string path_of(std::string_view name) const;
  // Both also make the directories in `name`, and return the new path.
  [[nodiscard]] result<std::string> add_link(std::string_view name,
                                             const std::string& target) const;
  [[nodiscard]] result<std::string> add_file(std::string_view name,
                                             std::string_view contents) const;

 private:
  explicit private_directory(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace bts::gdb
