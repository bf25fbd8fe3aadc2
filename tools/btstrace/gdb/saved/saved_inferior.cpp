// SPDX-License-Identifier: MIT
#include "saved_inferior.hpp"

#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include <bts/recording.hpp>

#include "gdb/protocol/wire.hpp"
#include "messages.hpp"
#include "support/errors.hpp"

namespace bts::gdb {
namespace {

// For a library that is in no list. 0 would stand for the program.
constexpr std::uint64_t no_link_map = 1;

constexpr std::string_view usual_debug_directory = "/usr/lib/debug";

std::string_view text_of(const elf_file& file) {
  return {reinterpret_cast<const char*>(file.contents.data()), file.contents.size()};
}

error unchangeable() {
  return {error_code::unsupported, "a saved trace can't be changed"};
}

template <typename Value>
std::optional<Value> read_value(const process_image& image, const final_thread& viewer,
                                std::uint64_t address) {
  Value value{};
  const std::span out(reinterpret_cast<std::uint8_t*>(&value), sizeof value);
  return image.read_memory(viewer.thread.id, address, out) == sizeof value ? std::optional(value)
                                                                           : std::nullopt;
}

// The dynamic linker leaves the address of its list in the program's dynamic section.
std::uint64_t first_link_map(const process_image& image, const final_thread& viewer) {
  for (std::uint64_t next = image.images().front()->dynamic_section;; next += sizeof(Elf64_Dyn)) {
    const auto entry = read_value<Elf64_Dyn>(image, viewer, next);
    if (!entry || entry->d_tag == DT_NULL) return 0;
    if (entry->d_tag != DT_DEBUG) continue;
    const auto list = read_value<r_debug>(image, viewer, entry->d_un.d_ptr);
    return list ? reinterpret_cast<std::uint64_t>(list->r_map) : 0;
  }
}

}  // namespace

saved_inferior::saved_inferior(trace_file file, const saved_choice& choice,
                               private_directory copies)
    : file_(std::move(file)),
      symbols_(choice.symbols),
      code_(file_, symbols_),
      copies_(std::move(copies)),
      records_shown_(choice.records.value_or(session_options{}.ring_records)) {
  symbols_.jit_map = [this](pid_t pid) { return file_.jit_map(pid); };
}

result<std::unique_ptr<saved_inferior>> saved_inferior::open(trace_file file,
                                                             const saved_choice& choice) {
  private_directory copies = BTS_TRY(private_directory::create());
  std::unique_ptr<saved_inferior> made(
      new saved_inferior(std::move(file), choice, std::move(copies)));
  const result<void> loaded = made->load(choice);
  for (const std::string& text : made->file_.run().failures) tool::warn(text);
  for (const std::string& text : made->file_.damage()) tool::warn(text);
  for (const std::string& text : made->code_.warnings()) tool::warn(text);
  if (!loaded) {
    error failure = loaded.error();
    if (failure.code == error_code::not_found && !made->code_.warnings().empty())
      failure.remedy = "say where its files are with --sysroot or --debug-dir";
    return failure;
  }
  made->describe_limits();
  return made;
}

result<void> saved_inferior::load(const saved_choice& choice) {
  const pid_t pid = choice.pid.value_or(process_to_debug(file_, file_.run().pid));
  image_ = BTS_TRY(process_image::create(code_, pid, choice.core_path));

  std::set<pid_t> tids;
  const final_thread* first_shown = image_->threads().front();
  for (const final_thread* each : image_->threads()) {
    threads_[each->thread.tid] = each;
    tids.insert(each->thread.tid);
    if (each->fatal_signal != 0) first_shown = each;
  }
  run_.emplace(
      stop_report{.pid = pid, .tid = first_shown->thread.tid, .signal = first_shown->fatal_signal},
      std::move(tids));

  program_path_ = BTS_TRY(file_for_gdb(*image_->images().front()));
  for (const loaded_image* each : image_->images().subspan(1))
    libraries_.push_back(
        {BTS_TRY(file_for_gdb(*each)), no_link_map, each->load_bias, each->dynamic_section});
  for (const loaded_image* each : image_->images())
    for (const elf_file* file : each->debug_files) BTS_TRY(offer_debug_file(*file));
  if (first_shown->is_in_core) find_link_maps(*first_shown);
  return {};
}

// A path has to pass through XML, and a name from the trace may hold anything.
result<std::string> saved_inferior::file_for_gdb(const loaded_image& image) {
  std::error_code failure;
  std::string path = std::filesystem::absolute(image.binary->path, failure).string();
  if (!image.binary->path.empty() && !failure && escape_xml(path) == path) return path;

  std::string name =
      image.module->name == "[vdso]" ? "linux-vdso.so.1" : image.module->name.substr(0, 128);
  std::ranges::replace_if(
      name, [](unsigned char c) { return !std::isalnum(c) && c != '.' && c != '-' && c != '+'; },
      '_');
  if (name.empty() || name.starts_with('.')) name.insert(0, "_");
  return copies_.add_file(fmt::format("{:x}/{}", image.load_bias, name), text_of(*image.binary));
}

// GDB looks in the usual place by itself, and there a build id leads to the file.
result<void> saved_inferior::offer_debug_file(const elf_file& file) {
  if (file.build_id.empty() || file.path.starts_with(usual_debug_directory)) return {};
  const std::string id =
      to_hex({reinterpret_cast<const char*>(file.build_id.data()), file.build_id.size()});
  const std::string name =
      fmt::format("debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2));
  BTS_TRY(file.path.empty() ? copies_.add_file(name, text_of(file))
                            : copies_.add_link(name, file.path));
  settings_ = {fmt::format("set debug-file-directory {}:{}", copies_.path_of("debug"),
                           usual_debug_directory)};
  return {};
}

// GDB names a library by its entry in the dynamic linker's list when it asks for a thread-local
// variable. The list may have been damaged by the crash, and so may never end.
void saved_inferior::find_link_maps(const final_thread& viewer) {
  constexpr int most_entries = 1 << 16;
  std::uint64_t next = first_link_map(*image_, viewer);
  for (int count = 0; count < most_entries; ++count) {
    const auto entry = read_value<link_map>(*image_, viewer, next);
    if (!entry) return;
    const auto library = std::ranges::find(libraries_, reinterpret_cast<std::uint64_t>(entry->l_ld),
                                           &shared_library::dynamic_section);
    if (library != libraries_.end()) library->link_map = next;
    next = reinterpret_cast<std::uint64_t>(entry->l_next);
  }
}

void saved_inferior::describe_limits() const {
  for (const loaded_image* each : image_->images())
    if (each->was_unloaded)
      tool::say(each->module->name + " had been unloaded; GDB is shown its code all the same");
  std::uint64_t longest = 0;
  for (const final_thread* each : image_->threads())
    longest = std::max<std::uint64_t>(longest, file_.records(each->thread.id).size());
  if (longest > records_shown_)
    tool::say(
        fmt::format("GDB is shown each thread's last {} records, of up to {}; --last changes that",
                    records_shown_, longest));
}

std::vector<thread_ref> saved_inferior::threads(thread_pattern pattern) {
  std::vector<thread_ref> listed;
  if (run_->processes().empty()) return listed;
  for (const final_thread* each : image_->threads())
    if (pattern.matches(each->thread.pid, each->thread.tid))
      listed.push_back({each->thread.pid, each->thread.tid});
  return listed;
}

std::optional<thread_ref> saved_inferior::find_thread(pid_t tid) {
  if (!threads_.contains(tid)) return std::nullopt;
  return thread_ref{known(tid).thread.pid, tid};
}

std::string saved_inferior::name_of_thread(pid_t tid) {
  return known(tid).thread.name;
}

const register_layout& saved_inferior::layout(pid_t tid) {
  return layout_of_registers(known(tid).is_32_bit, register_set::baseline);
}

result<register_file> saved_inferior::load_registers(pid_t tid) {
  const final_thread& state = known(tid);
  if (!state.regs) return register_file::of_position(layout(tid), state.pc, state.stack_pointer);
  register_file::vector_source vectors;
  if (!state.vector_state.empty()) vectors = [&state] { return result<bytes>(state.vector_state); };
  return register_file(*state.regs, register_set::baseline, std::move(vectors));
}

result<void> saved_inferior::store_registers(pid_t /*tid*/, const register_file& /*changed*/) {
  return unchangeable();
}

result<siginfo_t> saved_inferior::signal_info(pid_t tid) {
  if (const auto& info = known(tid).signal_info) return *info;
  return error{error_code::not_found, "the trace does not hold the signal's information"};
}

result<void> saved_inferior::set_signal_info(pid_t /*tid*/, const siginfo_t& /*info*/) {
  return unchangeable();
}

result<std::size_t> saved_inferior::read_memory(pid_t tid, std::uint64_t address,
                                                std::span<std::uint8_t> out) {
  const std::size_t count = image_->read_memory(known(tid).thread.id, address, out);
  if (count == 0) return error{error_code::not_found, "the trace does not hold that memory"};
  return count;
}

result<void> saved_inferior::write_memory(pid_t /*tid*/, std::uint64_t /*address*/,
                                          std::span<const std::uint8_t> /*data*/) {
  return unchangeable();
}

// Just the entries from which GDB learns where the program and the dynamic linker were loaded.
result<std::string> saved_inferior::auxiliary_vector(pid_t tid) {
  std::string vector;
  const auto add = [&](std::uint64_t type, std::uint64_t value) {
    for (const std::uint64_t word : {type, value})
      vector.append(reinterpret_cast<const char*>(&word), known(tid).is_32_bit ? 4 : 8);
  };
  for (const loaded_image* each : image_->images()) {
    if (each->role == image_role::program) add(AT_ENTRY, each->entry_point);
    if (each->role == image_role::dynamic_linker) add(AT_BASE, each->load_bias);
  }
  add(AT_NULL, 0);
  return vector;
}

result<std::string> saved_inferior::program_path(pid_t /*tid*/) {
  return program_path_;
}

// GDB looks for its breakpoints by itself as it replays.
result<void> saved_inferior::change_point(thread_pattern /*where*/,
                                          const request::change_point& /*point*/) {
  return {};
}

// GDB replays the history by itself, and would pass over the calls in silence.
result<void> saved_inferior::catch_calls(thread_pattern /*where*/,
                                         const request::catch_calls& wanted) {
  if (!wanted.on) return {};
  return error{error_code::unsupported, "a saved trace can't stop at system calls"};
}

std::string_view saved_inferior::learn_symbol(pid_t /*tid*/, const request::symbol& answer) {
  return storage_.learn(answer);
}

result<std::uint64_t> saved_inferior::thread_local_address(pid_t tid, std::uint64_t link_map,
                                                           std::uint64_t offset) {
  if (!known(tid).is_in_core || link_map == no_link_map)
    return error{error_code::not_found, "the trace does not hold thread-local variables"};
  return storage_.address_of(*this, {known(tid).thread.pid, tid}, link_map, offset);
}

const trace& saved_inferior::trace_of(pid_t /*tid*/) {
  return file_;
}

thread_info saved_inferior::traced_thread(pid_t tid) {
  return known(tid).thread;
}

recording* saved_inferior::find_recording(pid_t tid) {
  const auto found = recordings_.find(tid);
  return found == recordings_.end() ? nullptr : &found->second;
}

// Whatever size GDB asks for: its default would hide most of the trace.
void saved_inferior::start_recording(pid_t tid, std::uint64_t /*buffer_size*/) {
  const thread_id id = known(tid).thread.id;
  const std::uint64_t records = std::clamp<std::uint64_t>(
      file_.records(id).size(), 1, std::max<std::uint64_t>(records_shown_, 1));
  recording whole = recording::from_thread_start(file_, id, records * bytes_per_record);
  whole.check_code_with([this, id](sequence_number sequence, block ran) {
    return image_->holds_code(id, sequence, ran.begin, ran.end);
  });
  recordings_.insert_or_assign(tid, std::move(whole));
}

void saved_inferior::stop_recording(pid_t tid) {
  recordings_.erase(tid);
}

// No other file is sure to be the one that the process saw, least of all one in /proc.
result<unique_fd> saved_inferior::open_file(pid_t /*viewer*/, const std::string& path) {
  if (path != program_path_ && std::ranges::count(libraries_, path, &shared_library::path) == 0)
    return errno_error("can't open " + path, ENOENT);
  unique_fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error("can't open " + path);
  return file;
}

result<std::string> saved_inferior::link_target(const std::string& path) {
  return errno_error("can't read the link " + path, ENOENT);
}

}  // namespace bts::gdb
