// SPDX-License-Identifier: MIT
// btstrace export
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <set>

#include <bts/export_formats.hpp>
#include <bts/trace_file.hpp>

#include "messages.hpp"
#include "subcommand.hpp"
#include "views/view_command.hpp"

namespace bts::tool {
namespace {

// Opened at the first write, so that an export that can't start leaves an older file alone.
class export_target {
 public:
  explicit export_target(std::string path)
      : is_standard_output_(path == "-"), path_(std::move(path)) {}
  export_target(const export_target&) = delete;
  ~export_target() { (void)close(); }

  [[nodiscard]] bool is_standard_output() const { return is_standard_output_; }

  result<void> write(std::string_view text) {
    if (!stream_) stream_ = is_standard_output() ? stdout : std::fopen(path_.c_str(), "we");
    if (!stream_ || std::fwrite(text.data(), 1, text.size(), stream_) != text.size())
      return failure();
    return {};
  }

  result<void> close() {
    if (stream_ && std::fclose(std::exchange(stream_, nullptr)) != 0) return failure();
    return {};
  }

 private:
  [[nodiscard]] error failure() const {
    const int cause = errno;
    return system_failure("cannot write " + (is_standard_output() ? "the output" : path_), cause);
  }

  bool is_standard_output_;
  std::string path_;
  std::FILE* stream_ = nullptr;
};

bool is_same_file(const std::string& one, const std::string& other) {
  struct stat a{};
  struct stat b{};
  return stat(one.c_str(), &a) == 0 && stat(other.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

class export_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    std::vector<std::string> formats;
    for (const export_format format : all_export_formats) formats.emplace_back(name(format));
    const auto add_trace = [this](const std::string& path) -> result<void> {
      trace_paths_.push_back(path);
      return {};
    };
    options.value("FILE", " ", add_trace, "The trace; for lcov, as many as you like")
        .required()
        .repeatable();
    options.choice("--format", formats, format_, "What to write").required();
    options.text("--binary", "PATH", binary_, "The file to describe (the program; for drcov, all)");
    options.text("-o,--output", "FILE", output_path_, "Where to write (standard output)");
    options.size("--max-size", max_size_,
                 "For perfetto and folded: leave out detail to fit N bytes (64M); 0 keeps all");
    declare_timeline_options(options);
    options.id("--thread", "TID", tid_, "Only this thread");
    declare_symbol_options(options, symbols_);
  }

  int run() override {
    const result<void> exported = export_files();
    return exported ? 0 : fail(exported.error());
  }

 private:
  using trace_exporter = std::function<result<export_summary>(resolver&, const export_options&)>;

  void declare_timeline_options(option_list& options) {
    const auto time_into = [this](std::uint64_t& target, bool takes_zero) {
      return [this, &target, takes_zero](const std::string& text) -> result<void> {
        has_timeline_option_ = true;
        // parse_duration() knows the units, but no zero.
        std::string tried = text;
        const std::size_t digits = text.find_first_not_of("0.");
        const bool is_zero =
            takes_zero && text.starts_with('0') &&
            (digits == std::string::npos || std::isalpha(text[digits] & 0xff) != 0);
        if (is_zero && parse_duration(tried.replace(0, 1, "1"))) return {};
        target = BTS_TRY(parse_duration(text)).count();
        return {};
      };
    };
    const auto set_depth = [this](const std::string& text) -> result<void> {
      has_timeline_option_ = true;
      limits_.max_depth = BTS_TRY(parse_size(text));
      return {};
    };
    options.value("--from", "T", time_into(limits_.from_ns, true),
                  "For perfetto: begin this long after the start of the trace");
    options.value("--to", "T", time_into(limits_.to_ns, false),
                  "For perfetto: end this long after the start of the trace");
    options.value("--min-duration", "T", time_into(limits_.least_duration_ns, true),
                  "For perfetto: leave out shorter calls");
    options.value("--depth", "N", set_depth, "For perfetto: only N levels of calls; 0 keeps all");
  }

  result<void> export_files() {
    const export_format format = *parse_export_format(format_);
    if (trace_paths_.size() > 1 && format != export_format::lcov)
      return error{error_code::invalid_argument, "only lcov takes several traces"};
    if (has_timeline_option_ && format != export_format::perfetto)
      return error{error_code::invalid_argument,
                   "only perfetto takes --from, --to, --min-duration and --depth"};
    limits_.max_bytes = *max_size_;
    export_target target(output_path_);
    BTS_TRY(check_target(target, format));
    if (!binary_.empty()) {
      symbols_.binaries.push_back(binary_);
      symbols_.debug_directories.push_back(binary_.substr(0, binary_.rfind('/') + 1) + ".");
    }

    const auto write = [&](std::string_view text) { return target.write(text); };
    if (format == export_format::lcov) {
      lcov_report report;
      for (const std::string& path : trace_paths_)
        BTS_TRY(export_file(path, format, std::bind_front(&lcov_report::add, &report)));
      BTS_TRY(report.write(write));
    } else {
      BTS_TRY(export_file(trace_paths_[0], format, [&](resolver& code, const auto& options) {
        return export_trace(code, options, write, limits_);
      }));
    }
    return target.close();
  }

  result<void> export_file(const std::string& path, export_format format,
                           const trace_exporter& exporter) {
    const trace_file file = BTS_TRY(trace_file::open(path));
    const export_options options{format, BTS_TRY(choose_threads(file, tid_)), binary_,
                                 file.run().command};
    symbols_.jit_map = [&file](pid_t pid) { return file.jit_map(pid); };
    resolver code(file, symbols_);

    const result<export_summary> summary = exporter(code, options);
    const std::string prefix = trace_paths_.size() > 1 ? path + ": " : "";
    for (const auto& warnings : {file.run().failures, file.damage(), code.warnings()})
      for (const std::string& text : warnings) warn(prefix + text);
    if (!summary) return error{summary.error().code, prefix + summary.error().text()};
    for (const std::string& text : summary->warnings) warn(prefix + text);
    warn_of_overwritten_records(prefix, file, options.threads);
    if (binary_.empty() && !summary->binary.empty() && described_.insert(summary->binary).second)
      say("the profile describes " + summary->binary + "; --binary chooses another file");
    return {};
  }

  [[nodiscard]] result<void> check_target(const export_target& target, export_format format) const {
    if (!target.is_standard_output()) {
      const auto is_output = std::bind_front(is_same_file, output_path_);
      if (std::ranges::none_of(trace_paths_, is_output) && !is_output(binary_)) return {};
      return error{error_code::invalid_argument, output_path_ + " is an input",
                   "choose another -o"};
    }
    if (format != export_format::drcov || isatty(STDOUT_FILENO) == 0) return {};
    return error{error_code::invalid_argument, "drcov is binary, and not for a terminal",
                 "give -o FILE"};
  }

  static void warn_of_overwritten_records(const std::string& prefix, const trace& source,
                                          std::span<const thread_info> threads) {
    std::uint64_t overwritten = 0;
    for (const thread_info& thread : threads)
      overwritten += source.records(thread.id).range().oldest;
    if (overwritten > 0)
      warn(prefix + "this covers only the end of the run: " + std::to_string(overwritten) +
           " earlier records were overwritten; 'record --all' keeps them");
  }

  std::vector<std::string> trace_paths_;
  std::set<std::string> described_;  // The binaries that the user has been told of.
  std::string format_;
  std::string binary_;
  std::string output_path_ = "-";
  std::optional<std::uint64_t> max_size_ = export_limits().max_bytes;
  export_limits limits_;
  bool has_timeline_option_ = false;
  std::optional<pid_t> tid_;
  symbol_options symbols_;
};

const registration<export_command> register_export(
    "export", "Write a trace for a viewer, a coverage tool or an optimiser");

}  // namespace
}  // namespace bts::tool
