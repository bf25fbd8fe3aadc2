// SPDX-License-Identifier: MIT
#include <algorithm>

#include <bts/trace_file.hpp>

#include "analysis/code_reader.hpp"
#include "analysis/resolver_state.hpp"

namespace bts {
namespace {

constexpr std::size_t max_jit_changes = 4096;
constexpr std::uint64_t max_compared_bytes = 4096;
constexpr std::uint64_t max_vdso_bytes = 1 << 20;

bool names_context_saver(std::string_view name) {
  return name.find("setjmp") != std::string_view::npos || name.starts_with("getcontext");
}

file_finder::packed_files packed_files_of(const trace& source) {
  const auto* opened = dynamic_cast<const trace_file*>(&source);
  if (!opened) return nullptr;
  return [opened](const std::string& key) { return opened->packed_file(key); };
}

void name_place(known_place& where, function_info* jit_name) {
  where.file_offset = where.address - where.mapping->start + where.mapping->file_offset;
  where.elf_address = where.owner->elf_address(*where.mapping, where.address);
  if (jit_name && !jit_name->module) jit_name->module = where.module;
  where.function = where.elf_address ? where.owner->functions().find(*where.elf_address) : jit_name;
  if (!where.function) return;
  where.function_offset = where.elf_address.value_or(where.address) - where.function->start;
  where.saves_context = names_context_saver(where.function->name);
}

}  // namespace

resolver::implementation::implementation(const trace& source, symbol_options options)
    : source_(source),
      modules_(std::make_shared<module_set>(std::move(options), packed_files_of(source))),
      threads_(list_threads(source)),
      recent_(recent_places) {}

resolver::implementation::implementation(const trace& source, const implementation& other)
    : source_(source),
      modules_(other.modules_),
      threads_(&source == &other.source_ ? other.threads_ : list_threads(source)),
      recent_(recent_places) {}

auto resolver::implementation::list_threads(const trace& source)
    -> std::shared_ptr<const thread_map> {
  auto threads = std::make_shared<thread_map>();
  for (thread_info& thread : source.threads()) (*threads)[thread.id] = std::move(thread);
  return threads;
}

resolver::implementation::thread_view& resolver::implementation::view_of(thread_id thread) {
  if (const auto found = views_.find(thread); found != views_.end()) return found->second;
  const thread_info info = threads_->contains(thread) ? threads_->at(thread) : thread_info();
  thread_view view{{source_.events(thread), info.is_32_bit}, modules_->jit_names_of(info.pid)};
  return views_.emplace(thread, std::move(view)).first->second;
}

code_module& resolver::implementation::module_of(thread_id thread, const code_state& state) {
  const code_mapping& mapping = *state.mapping;
  code_module*& module = module_of_mapping_[&mapping];
  if (module) return *module;

  bytes saved;
  if (mapping.path == "[vdso]") {
    sequence_range valid = all_time;
    saved = saved_bytes(thread, state.valid.oldest, mapping.start,
                        std::min(mapping.end - mapping.start, max_vdso_bytes), valid);
  }
  module = &modules_->module_of(mapping, state.is_32_bit, saved);
  return *module;
}

std::span<const std::uint8_t> resolver::implementation::code(thread_id thread,
                                                             const code_state& state,
                                                             std::uint64_t address) {
  if (!state.mapping) return {};
  const std::span<const std::uint8_t> rest =
      state.copy ? std::span(state.copy->contents).subspan(address - state.copy->address)
                 : module_of(thread, state).code(*state.mapping, address);
  return rest.first(std::min<std::uint64_t>(rest.size(), state.same_until - address));
}

std::optional<file_location> resolver::implementation::position_in_file(thread_id thread,
                                                                        sequence_number sequence,
                                                                        std::uint64_t first,
                                                                        std::uint64_t last,
                                                                        sequence_range& valid) {
  const code_state state = timeline(thread).at(first, sequence);
  // A change just after the record may already bear on its target.
  const bool is_settled = !state.ambiguous && state.valid.total - 1 > sequence;
  if (!state.mapping || state.copy || !is_settled || last < first || last >= state.same_until)
    return std::nullopt;
  const code_module& module = module_of(thread, state);
  if (module.segments.empty()) return std::nullopt;
  valid = overlap(valid, {state.valid.oldest, state.valid.total - 1});
  return file_location{&module, first - state.mapping->start + state.mapping->file_offset};
}

// Zeroes stand for what was not saved.
bytes resolver::implementation::saved_bytes(thread_id thread, sequence_number sequence,
                                            std::uint64_t start, std::uint64_t size,
                                            sequence_range& valid) {
  bytes contents(size);
  for (std::uint64_t done = 0; done < size && start + done < UINT64_MAX;) {
    const code_state state = timeline(thread).at(start + done, sequence);
    const std::uint64_t count = std::min(size - done, state.same_until - (start + done));
    if (state.copy)
      std::copy_n(&state.copy->contents[start + done - state.copy->address], count,
                  &contents[done]);
    valid = overlap(valid, state.valid);
    done += count;
  }
  return contents;
}

// When each version of the code in a range came to be.
const std::vector<sequence_number>& resolver::implementation::versions_of(thread_id thread,
                                                                          std::uint64_t start,
                                                                          std::uint64_t size) {
  const auto [entry, is_new] = view_of(thread).jit_versions.try_emplace({start, size});
  const bytes blank(size);
  bytes previous;
  sequence_number now = 0;
  for (std::size_t turn = 0; is_new && now != UINT64_MAX && turn < max_jit_changes; ++turn) {
    sequence_range valid = all_time;
    bytes contents = saved_bytes(thread, now, start, size, valid);
    if (contents != previous && contents != blank) {
      entry->second.push_back(now);
      previous = std::move(contents);
    }
    now = valid.total;
  }
  return entry->second;
}

// A perf map has no times. Where several names claim an address, the best guess pairs them with
// the versions of the code there, from the newest back.
function_info* resolver::implementation::find_jit_name(thread_id thread, sequence_number sequence,
                                                       std::uint64_t address, code_state& state) {
  const std::vector<function_info*> lines = view_of(thread).jit->find(address);
  if (lines.empty()) return nullptr;
  if (std::ranges::all_of(lines, [&](auto* line) { return line->symbol == lines[0]->symbol; }))
    return lines[0];

  std::uint64_t start = 0, end = UINT64_MAX;
  for (const function_info* line : lines) {
    start = std::max(start, line->start);
    end = std::min(end, line->start + line->size);
  }
  const auto& versions = versions_of(thread, start, std::min(end - start, max_compared_bytes));
  const auto next = std::ranges::upper_bound(versions, sequence);
  state.ambiguous = true;
  state.valid = overlap(state.valid, {next == versions.begin() ? 0 : next[-1],
                                      next == versions.end() ? UINT64_MAX : *next});
  const std::size_t later_versions = versions.end() - next;
  return lines[lines.size() - 1 - std::min(later_versions, lines.size() - 1)];
}

resolver::implementation::recent_place resolver::implementation::intern(thread_id thread,
                                                                        sequence_number sequence,
                                                                        std::uint64_t address,
                                                                        code_state state) {
  code_module* module = state.mapping ? &module_of(thread, state) : nullptr;
  const bool may_be_jit = module && module->segments.empty() && view_of(thread).jit;
  function_info* jit_name = may_be_jit ? find_jit_name(thread, sequence, address, state) : nullptr;
  const auto [entry, is_new] =
      place_index_.find_or_add({address, state.mapping, state.copy, jit_name, state.ambiguous});
  if (is_new) {
    known_place& where = places_.emplace_back();
    entry = &where;
    where.number = places_.size() - 1;
    where.address = address;
    where.ambiguous = state.ambiguous;
    where.mapping = state.mapping;
    where.is_saved = state.copy != nullptr;
    where.module = where.owner = module;
    if (module) name_place(where, jit_name);
  }
  return {address, state.valid, entry, thread};
}

resolver::implementation::recent_place resolver::implementation::look_up_slowly(
    thread_id thread, sequence_number sequence, std::uint64_t address) {
  return intern(thread, sequence, address, timeline(thread).at(address, sequence));
}

resolver::implementation::recent_place resolver::implementation::look_up_target(
    thread_id thread, sequence_number sequence, std::uint64_t address) {
  recent_place found =
      intern(thread, sequence + 1, address, timeline(thread).at_target(address, sequence));
  found.valid = {sequence, sequence + 1};
  return found;
}

branch_shape resolver::implementation::decode_shape(thread_id thread, sequence_number sequence,
                                                    const known_place& where) {
  const fetched_instruction found = code_reader(*this, thread, sequence).fetch(where.address);
  const branch_shape decoded{found.kind, found.length};
  // A place stands for its first byte, and the rest of a patched instruction may change alone.
  if (!where.is_saved || timeline(thread).at(where.address, sequence).same_until - where.address >=
                             std::max<std::uint64_t>(found.length, 1))
    where.shape = decoded;
  return decoded;
}

resolver::resolver(const trace& source, symbol_options options)
    : state_(std::make_unique<implementation>(source, std::move(options))) {}
resolver::resolver(const trace& source, const resolver& other)
    : state_(std::make_unique<implementation>(source, *other.state_)) {}
resolver::resolver(resolver&&) noexcept = default;
resolver& resolver::operator=(resolver&&) noexcept = default;
resolver::~resolver() = default;

const trace& resolver::source() const {
  return state_->source();
}

const place& resolver::locate(thread_id thread, sequence_number sequence, std::uint64_t address) {
  return state_->locate(thread, sequence, address);
}

resolved_branch resolver::resolve(thread_id thread, sequence_number sequence, const branch& taken) {
  return state_->resolve(thread, sequence, taken);
}

branch_kind resolver::kind_at(thread_id thread, sequence_number sequence, std::uint64_t address) {
  return state_->shape(thread, sequence, locate(thread, sequence, address)).kind;
}

std::optional<unloaded_code> resolver::find_unloaded(thread_id thread, sequence_number sequence,
                                                     std::uint64_t address) {
  const auto removal = state_->timeline(thread).last_removal(address, sequence);
  if (!removal) return std::nullopt;
  const sequence_number until = removal->unmapped->sequence;
  return unloaded_code{state_->intern(thread, until, address, removal->was).where, until,
                       std::get<code_unmapped>(removal->unmapped->what)};
}

std::span<const source_frame> resolver::source_frames(const place& where) {
  if (!where.elf_address) return {};
  const std::vector<source_frame>*& frames = known(where).source_frames;
  if (!frames) frames = &known(where).owner->source_frames(*where.elf_address);
  return *frames;
}

const std::vector<std::string>& resolver::warnings() const {
  return state_->warnings();
}

}  // namespace bts
