// SPDX-License-Identifier: MIT
// Where a view goes: coloured and paged on a terminal, plain anywhere else.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>

namespace bts::tool {

enum class style { plain, heading, faint, alarm, function, location, call, ret, loop, event };

// Whether a stream is a terminal that takes colours, and NO_COLOR is not set.
bool takes_colour(std::FILE* stream);

// All text must be printable already.
class output {
 public:
  output(std::FILE* stream, bool coloured) : stream_(stream), coloured_(coloured) {}
  output(const output&) = delete;
  output& operator=(const output&) = delete;
  ~output() { (void)finish(); }

  // Sends all that follows through $PAGER, or less.
  void start_pager();

  void write(std::string_view text, style look = style::plain);
  void line(std::string_view text = {}, style look = style::plain);
  // Once it has failed, there is no point in going on.
  [[nodiscard]] bool failed() const { return failure_ != 0; }
  // Waits for the pager. A reader that went away is no failure.
  result<void> finish();

 private:
  void flush();

  std::FILE* stream_;
  bool coloured_;
  bool paging_ = false;
  int failure_ = 0;
  std::string buffer_;
};

struct cell {
  std::string text;
  style look = style::plain;
};

// Lines up columns. A long table is written in parts, and its columns only ever widen.
class table {
 public:
  // The first `numeric_columns` are aligned to the right.
  table(output& out, std::size_t numeric_columns) : out_(out), numeric_columns_(numeric_columns) {}
  ~table() { flush(); }

  // A row's last cell does not widen its column.
  void add(std::vector<cell> row);
  void flush();

 private:
  output& out_;
  std::size_t numeric_columns_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<cell>> rows_;
};

}  // namespace bts::tool
