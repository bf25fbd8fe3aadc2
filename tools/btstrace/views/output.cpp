// SPDX-License-Identifier: MIT
#include "views/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <bts/escape.hpp>

#include "messages.hpp"

namespace bts::tool {
namespace {

constexpr std::size_t output_buffer_bytes = 16 << 10;
constexpr std::size_t rows_at_once = 256;
// A longer cell pushes the rest of its own row aside, and no other.
constexpr std::size_t widest_column = 44;

std::string_view terminal_code(style look) {
  constexpr std::string_view codes[] = {"", "1", "2", "1;31", "33", "36", "32", "34", "35", "1;35"};
  return codes[static_cast<int>(look)];
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace

bool takes_colour(std::FILE* stream) {
  return isatty(fileno(stream)) && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

void output::start_pager() {
  const char* chosen = std::getenv("PAGER");
  if ((chosen && !*chosen) || environment("TERM") == "dumb") return;
  // As git does it: less passes colours on, and quits at once if everything fits the screen.
  const std::string script = "export LESS=\"${LESS-FRX}\"\n" +
                             std::string(chosen ? chosen : "less -R 2>/dev/null") +
                             "\n[ $? -ne 127 ] || exec cat";
  std::FILE* pipe = popen(script.c_str(), "we");
  if (!pipe) return;
  stream_ = pipe;
  paging_ = true;
  // Ctrl-C is the pager's, and the terminal is not free until it has quit.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

void output::write(std::string_view text, style look) {
  if (coloured_ && look != style::plain && !text.empty())
    buffer_.append("\x1b[").append(terminal_code(look)).append("m").append(text).append("\x1b[m");
  else
    buffer_.append(text);
}

void output::line(std::string_view text, style look) {
  write(text, look);
  buffer_ += '\n';
  if (buffer_.size() >= output_buffer_bytes) flush();
}

void output::flush() {
  if (!failed() && !buffer_.empty() &&
      (std::fwrite(buffer_.data(), buffer_.size(), 1, stream_) != 1 || std::fflush(stream_) != 0))
    failure_ = errno;
  buffer_.clear();
}

result<void> output::finish() {
  flush();
  if (std::exchange(paging_, false)) pclose(stream_);
  if (failed() && failure_ != EPIPE) return system_failure("cannot write the output", failure_);
  return {};
}

void table::add(std::vector<cell> row) {
  while (!row.empty() && row.back().text.empty()) row.pop_back();
  widths_.resize(std::max(widths_.size(), row.size()));
  for (std::size_t column = 0; column + 1 < row.size(); ++column)
    if (const std::size_t width = display_width(row[column].text); width <= widest_column)
      widths_[column] = std::max(widths_[column], width);
  rows_.push_back(std::move(row));
  if (rows_.size() == rows_at_once) flush();
}

void table::flush() {
  for (const std::vector<cell>& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const auto& [text, look] = row[column];
      const std::string padding(widths_[column] - std::min(widths_[column], display_width(text)),
                                ' ');
      out_.write("  ");
      if (column < numeric_columns_) out_.write(padding);
      out_.write(text, look);
      if (column >= numeric_columns_ && column + 1 < row.size()) out_.write(padding);
    }
    out_.line();
  }
  rows_.clear();
}

}  // namespace bts::tool
