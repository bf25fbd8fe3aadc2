// SPDX-License-Identifier: MIT
// Names, source lines, stacks and diagnosis for C.
#include <algorithm>
#include <forward_list>
#include <map>
#include <unordered_map>

#include <bts/code_search.hpp>
#include <bts/diagnosis.hpp>

#include "capi/boundary.hpp"

namespace bts::capi {

// Structs whose addresses C holds, with the list of those that it walks.
template <typename Sized>
class null_ended_list {
 public:
  void add(Sized item) {
    item.size = sizeof item;
    pointers_.insert(pointers_.end() - 1, &items_.emplace_front(item));
  }
  [[nodiscard]] const Sized* const* data() const { return pointers_.data(); }

 private:
  std::forward_list<Sized> items_;
  std::vector<const Sized*> pointers_{nullptr};
};

// The enumerators' names are string literals, so each ends with a NUL.
template <typename Enum>
const char* name_for_c(Enum value) {
  return name(value).data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

struct described_place {
  described_place(resolver& code, const place& where)
      : view{.size = sizeof view,
             .address = where.address,
             .module = where.module ? where.module->path.c_str() : nullptr,
             .file_offset = where.file_offset,
             .load_bias = where.address - where.elf_address.value_or(where.address),
             .has_load_bias = where.elf_address.has_value(),
             .ambiguous = where.ambiguous} {
    if (where.function && where.function->has_name()) {
      view.function = where.function->name.c_str();
      view.symbol = where.function->symbol.c_str();
      view.function_offset = where.function_offset;
    }
    for (const source_frame& frame : code.source_frames(where))
      source.add(
          {.function = frame.function.c_str(), .file = frame.file.c_str(), .line = frame.line});
    view.source = source.data();
  }

  bts_place view;
  null_ended_list<bts_source_frame> source;
};

struct described_diagnosis {
  diagnosis found;  // It may have a resolver of its own, whose places these point to.
  null_ended_list<bts_clue> clues{};
  std::vector<const bts_place*> stack{};
  bts_diagnosis view{};
};

static symbol_options to_symbol_options(const bts_symbol_options& given, const trace& source) {
  symbol_options options{.sysroot = given.sysroot ? given.sysroot : "",
                         .debug_directories = to_strings(given.debug_directories),
                         .binaries = to_strings(given.binaries)};
  if (const auto* file = dynamic_cast<const trace_file*>(&source))
    options.jit_map = [file](pid_t pid) { return file->jit_map(pid); };
  return options;
}

}  // namespace bts::capi

using namespace bts::capi;

struct bts_resolver {
  bts::resolver value;
  std::unordered_map<const bts::place*, described_place> places{};
  std::map<uint32_t, described_diagnosis> diagnoses{};

  const bts_place* describe(bts::resolver& code, const bts::place* where) {
    return where ? &places.try_emplace(where, code, *where).first->second.view : nullptr;
  }

  void describe(described_diagnosis& out) {
    const bts::diagnosis& found = out.found;
    out.clues = {};
    out.stack.clear();
    for (const bts::clue* clue : found.clues())
      out.clues.add({.role = name_for_c(clue->role),
                     .at = describe(found.code(), clue->at),
                     .target = describe(found.code(), clue->target),
                     .inline_depth = clue->inline_depth,
                     .sequence = clue->sequence.value_or(UINT64_MAX)});
    for (const bts::backtrace_frame* frame : found.stack())
      out.stack.push_back(describe(found.code(), frame->at));
    out.stack.push_back(nullptr);
    out.view = {.size = sizeof out.view,
                .kind = name_for_c(found.kind()),
                .clues = out.clues.data(),
                .stack = out.stack.data(),
                .address = found.address().value_or(0),
                .signal = found.signal(),
                .has_address = found.address().has_value(),
                .is_crash = found.is_crash()};
  }

  [[nodiscard]] status check(uint32_t thread) const {
    const std::vector<bts::thread_info> all = value.source().threads();
    if (std::ranges::count(all, bts::thread_id{thread}, &bts::thread_info::id) > 0) return {};
    return bts::make_error(bts::error_code::not_found,
                           "the trace has no thread " + std::to_string(thread));
  }
};

bts_error* bts_resolver_create(const bts_trace* trace, const bts_symbol_options* options,
                               bts_resolver** resolver) {
  *resolver = nullptr;
  return guarded([&]() -> status {
    bts_symbol_options given{};
    if (options) given = BTS_TRY(copy_in(options));
    *resolver =
        new bts_resolver{bts::resolver(*trace->value, to_symbol_options(given, *trace->value))};
    return {};
  });
}

void bts_resolver_free(bts_resolver* resolver) {
  delete resolver;
}

bts_error* bts_resolver_locate(bts_resolver* resolver, uint32_t thread, uint64_t sequence,
                               uint64_t address, const bts_place** place) {
  *place = nullptr;
  return guarded([&]() -> status {
    bts::resolver& code = resolver->value;
    *place = resolver->describe(code, &code.locate(bts::thread_id{thread}, sequence, address));
    return {};
  });
}

bts_error* bts_resolver_find(bts_resolver* resolver, uint32_t thread, const char* location,
                             bts_place_visitor* visit, void* context) {
  return guarded([&]() -> status {
    BTS_TRY(resolver->check(thread));
    bts::resolver& code = resolver->value;
    const auto found = BTS_TRY(bts::find_code(code, bts::thread_id{thread}, location));
    for (const bts::place* where : found)
      if (!visit(resolver->describe(code, where), context)) break;
    return {};
  });
}

bts_error* bts_resolver_stack(bts_resolver* resolver, uint32_t thread, uint64_t sequence,
                              bts_place_visitor* visit, void* context) {
  return guarded([&]() -> status {
    BTS_TRY(resolver->check(thread));
    bts::resolver& code = resolver->value;
    const bts::thread_id id{thread};
    const bts::backtrace stack = sequence == UINT64_MAX ? bts::backtrace::of(code, id)
                                                        : bts::backtrace::at(code, id, sequence);
    for (std::size_t depth = 0; depth < stack.size(); ++depth)
      if (!visit(resolver->describe(code, stack[depth].at), context)) break;
    return {};
  });
}

bts_error* bts_resolver_diagnose(bts_resolver* resolver, uint32_t thread,
                                 const bts_diagnosis** diagnosis) {
  *diagnosis = nullptr;
  return guarded([&]() -> status {
    BTS_TRY(resolver->check(thread));
    auto kept = resolver->diagnoses.find(thread);
    if (kept == resolver->diagnoses.end()) {
      auto found = bts::diagnosis::of(resolver->value, bts::thread_id{thread});
      kept = resolver->diagnoses.emplace(thread, described_diagnosis{std::move(found)}).first;
    }
    // Until it is whole, since memory may run out halfway.
    if (kept->second.view.size == 0) resolver->describe(kept->second);
    *diagnosis = &kept->second.view;
    return {};
  });
}

bts_error* bts_resolver_warnings(const bts_resolver* resolver, bts_text_visitor* visit,
                                 void* context) {
  return guarded([&]() -> status {
    for (const std::string& sentence : resolver->value.warnings())
      if (!visit(sentence.c_str(), context)) break;
    return {};
  });
}
