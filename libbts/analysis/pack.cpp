// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <new>
#include <set>

#include <bts/pack.hpp>

#include "analysis/resolver_state.hpp"
#include "file/output_file.hpp"
#include "maps/mapped_files.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

// What a recording saves by itself. The traced program decides what it maps, so there are bounds.
constexpr std::uint64_t max_kept_file_size = std::uint64_t{256} << 20;
constexpr std::uint64_t max_kept_bytes = std::uint64_t{1} << 30;
constexpr std::size_t max_open_binaries = 16;
constexpr std::size_t max_watched_binaries = 32;

// The recorder would go on writing to the file that was replaced.
result<void> refuse_live_trace(const std::string& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  const unique_fd existing(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!existing || !file::is_being_written(existing.get())) return {};
  return make_error(error_code::busy, path + " is still being recorded",
                    "wait until that ends, or pack it into another file");
}

// Stacks pass through code that left no record, so every mapping counts. Returns the keys of the
// files that nothing shows to be the traced ones.
std::set<std::string> find_files_of(resolver::implementation& code) {
  std::set<const code_module*> searched;
  std::set<std::string> unproven;
  for (const thread_info& thread : code.source().threads()) {
    for (const event& happened : code.source().events(thread.id)) {
      const auto* mapped = std::get_if<code_mapped>(&happened.what);
      if (!mapped) continue;
      if (!has_identity(*mapped->mapping)) unproven.insert(binary_key(*mapped->mapping));
      code_state state = code.timeline(thread.id).at(mapped->mapping->start, happened.sequence);
      state.mapping = mapped->mapping.get();  // A later event may have replaced it at once.
      code_module& module = code.module_of(thread.id, state);
      if (searched.insert(&module).second) module.find_all_files();
    }
  }
  return unproven;
}

}  // namespace

result<std::unique_ptr<const pack_summary>> pack_trace(const std::string& input,
                                                       const std::string& output,
                                                       const symbol_options& options) {
  const trace_file source = BTS_TRY(trace_file::open(input));
  BTS_TRY(refuse_live_trace(output));
  trace_writer out = BTS_TRY(trace_writer::create(output));
  out.copy(source);

  resolver code(source, options);
  const std::set<std::string> unproven = find_files_of(code.internals());
  auto summary = std::make_unique<pack_summary>();
  summary->warnings = code.warnings();
  for (const auto& [key, found] : code.internals().modules().finder().found()) {
    if (found.is_packed) continue;
    // A trace is not trusted, and must not get a private file attached to a bug report by naming
    // it.
    if (unproven.contains(key)) {
      summary->warnings.push_back(found.image->path() +
                                  " is left out: the trace has no build id or checksum for it");
      continue;
    }
    out.add_file(key, found.image->contents());
    summary->added.push_back(found.image->path());
  }

  // The copy has none of the damaged parts, and so would not show that anything is missing.
  if (const std::vector<std::string> damage = source.damage(); !damage.empty()) {
    run_info run = source.run();
    for (const std::string& text : damage) run.failures.push_back("before it was packed: " + text);
    out.describe(run);
    summary->warnings.insert(summary->warnings.end(), damage.begin(), damage.end());
  }
  BTS_TRY(out.finish());
  summary->size = out.bytes_written();
  return std::unique_ptr<const pack_summary>(std::move(summary));
}

class binary_keeper::implementation {
 public:
  explicit implementation(trace_writer& out) : out_(&out) {}

  void note(pid_t pid, const code_mapping& mapping) {
    if (!has_identity(mapping) || !noted_.insert(binary_key(mapping)).second) return;
    if (unique_fd file = open_same_build(mapping.path, mapping))
      return watch(mapping, std::move(file));
    if (unique_fd file = open_through_process(pid, mapping))
      open_.emplace_back(mapping, std::move(file));
    if (open_.size() == max_open_binaries) write_open_files();
  }

  std::vector<std::string> save() {
    for (auto& each : std::exchange(watched_, {}))
      (open_same_build(each.first.path, each.first) ? watched_ : open_).push_back(std::move(each));
    write_open_files();
    return std::exchange(losses_, {});
  }

 private:
  // A program that is built in the folder for temporary files, as `go test` does it, is often gone
  // by the end. No file is held on another file system, which the program might want to unmount.
  void watch(const code_mapping& mapping, unique_fd file) {
    std::error_code unknown;
    const std::filesystem::path folder = std::filesystem::temp_directory_path(unknown) / "";
    struct stat facts{};
    if (!mapping.path.starts_with(folder.native()) || stat(folder.c_str(), &facts) != 0 ||
        version_of(file.get()).device != facts.st_dev)
      return;
    if (watched_.size() == max_watched_binaries) watched_.erase(watched_.begin());
    watched_.emplace_back(mapping, std::move(file));
  }

  void write_open_files() {
    for (const auto& [mapping, file] : std::exchange(open_, {}))
      if (const result<void> written = write(mapping, file.get()); !written)
        losses_.push_back(mapping.path +
                          " is not saved, so its names may be missing: " + written.error().message);
  }

  // The file is read and not mapped, since the program may cut it short.
  result<void> write(const code_mapping& mapping, int file) try {
    struct stat facts{};
    if (fstat(file, &facts) != 0) return errno_error("cannot read it");
    if (!holds_build_of(file, mapping)) return make_error(error_code::busy, "it has changed");
    const std::uint64_t size = facts.st_size - mapping.image_offset;
    if (size > max_kept_file_size)
      return make_error(error_code::limit_exceeded, "it is over 256 MiB");
    if (size > room_)
      return make_error(error_code::limit_exceeded, "such files take 1 GiB already");
    bytes contents(size);
    if (pread(file, contents.data(), size, static_cast<off_t>(mapping.image_offset)) !=
        std::ssize(contents))
      return make_error(error_code::system, "it can't be read whole");
    room_ -= size;
    out_->add_file(binary_key(mapping), contents);
    return {};
  } catch (const std::bad_alloc&) {
    // The records matter more, and may well fit.
    return make_error(error_code::limit_exceeded, "there is no memory for it");
  }

  trace_writer* out_;
  std::set<std::string> noted_;
  std::vector<std::pair<code_mapping, unique_fd>> open_;
  std::vector<std::pair<code_mapping, unique_fd>> watched_;  // The oldest first.
  std::uint64_t room_ = max_kept_bytes;
  std::vector<std::string> losses_;
};

binary_keeper::binary_keeper(trace_writer& out) : state_(std::make_unique<implementation>(out)) {}
binary_keeper::binary_keeper(binary_keeper&&) noexcept = default;
binary_keeper& binary_keeper::operator=(binary_keeper&&) noexcept = default;
binary_keeper::~binary_keeper() = default;

void binary_keeper::note(pid_t pid, const code_mapping& mapping) {
  state_->note(pid, mapping);
}

std::vector<std::string> binary_keeper::save() {
  return state_->save();
}

}  // namespace bts
