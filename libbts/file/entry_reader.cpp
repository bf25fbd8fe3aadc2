// SPDX-License-Identifier: MIT
#include "file/entry_reader.hpp"

#include <algorithm>

#include "file/evidence_codec.hpp"
#include "file/format.hpp"

namespace bts::file {
namespace {

using event_kinds = decltype(event::what);

// What an entry takes in memory, beyond the bytes that it has in the file.
constexpr std::uint64_t entry_overhead = 2 * sizeof(event);

template <std::size_t... Index>
event_kinds blank_event(std::size_t index, std::index_sequence<Index...> /*all*/) {
  event_kinds what;
  ((index == Index ? void(what.emplace<Index>()) : void()), ...);
  return what;
}

// Whether a value that was read keeps the promises of its type.

bool is_sound(const code_mapping& mapping) {
  return mapping.start <= mapping.end;
}

bool is_sound(const code_copy& copy) {
  return copy.address + copy.contents.size() >= copy.address;
}

bool is_sound(const process_description& process) {
  std::size_t ancestors = 0;
  for (const auto* parent = process.parent.get(); parent; parent = parent->parent.get())
    ++ancestors;
  return ancestors <= max_ancestors;
}

bool is_sound(const code_mapped& mapped) {
  return mapped.mapping != nullptr;
}

bool is_sound(const code_unmapped& unmapped) {
  return unmapped.start <= unmapped.end;
}

bool is_sound(const code_saved& saved) {
  return saved.copy != nullptr;
}

bool is_sound(const kept_fault& kept) {
  return kept.fault && kept.fault->stack && kept.fault->signal.crash &&
         (kept.records.empty() || kept.records.range().total == kept.fault->sequence);
}

template <typename Structure>
bool is_sound(const std::shared_ptr<const Structure>& item) {
  return item != nullptr;
}

bool is_sound(const auto& /*any_other*/) {
  return true;
}

}  // namespace

// Reads the fields of one entry or nested structure. Those beyond its end keep their defaults.
class entry_reader::field_reader {
 public:
  field_reader(entry_reader& owner, byte_view body) : in_(body), owner_(&owner) {}

  [[nodiscard]] bool ok() const { return in_.ok(); }
  void require(bool condition) { in_.require(condition); }
  // For the fields that say what an entry is about, and so have no default.
  void key(auto&... plain) { in_(plain...); }

  void operator()(auto&... plain) { ((at_end() ? void() : in_(plain)), ...); }
  template <typename Enum>
  void choice(Enum& value, Enum last) {
    if (at_end()) return;
    const std::uint64_t stored = in_.number();
    value = stored <= static_cast<std::uint64_t>(last) ? static_cast<Enum>(stored) : Enum{};
  }

  void nested(std::string& text) { (*this)(text); }
  template <typename Structure>
  void nested(Structure& structure) {
    if (!at_end()) read_fields(in_.blob(), structure);
  }
  template <typename Structure>
  void nested(std::shared_ptr<const Structure>& pointer) {
    const byte_view body = at_end() ? byte_view() : in_.blob();
    if (body.empty()) return;
    require(owner_->reserve(sizeof(Structure) + allocation_overhead));
    auto structure = std::make_shared<Structure>();
    read_fields(body, *structure);
    pointer = std::move(structure);
  }

  template <typename Items>
  void list(Items& items) {
    if (at_end()) return;
    const std::uint64_t count = in_.number();
    require(count <= in_.rest().size() &&
            owner_->reserve(count * sizeof(typename Items::value_type)));
    for (std::uint64_t done = 0; done < count && ok(); ++done) {
      require(!at_end());
      nested(items.emplace_back());
      require(is_sound(items.back()));
    }
  }
  void packed(auto& items) {
    if (at_end()) return;
    require(unpack_items(in_.blob(), items,
                         [this](std::uint64_t size) { return owner_->reserve(size); }));
  }

  // An object that is lost reads as null.
  template <typename Object>
  void shared(std::shared_ptr<const Object>& object) {
    if (at_end()) return;
    const auto& table = std::get<object_table<Object>>(owner_->objects_);
    if (const auto found = table.find(in_.number()); found != table.end()) object = found->second;
  }
  void if_present(std::optional<std::uint64_t>& holder) {
    if (!at_end() && in_.number() != 0) holder = in_.number();
  }
  void if_present(std::shared_ptr<const crash_state>& holder) {
    if (at_end() || in_.number() == 0) return;
    require(owner_->reserve(sizeof(crash_state)));
    auto crash = std::make_shared<crash_state>();
    fields(*this, *crash);
    holder = std::move(crash);
  }

 private:
  static constexpr std::uint64_t allocation_overhead = 32;

  [[nodiscard]] bool at_end() const { return in_.rest().empty(); }
  void read_fields(byte_view body, auto& structure) {
    field_reader inner(*owner_, body);
    fields(inner, structure);
    require(inner.ok());
  }

  wire_reader in_;
  entry_reader* owner_;
};

bool entry_reader::reserve(std::uint64_t size) {
  if (size > memory_left_) return false;
  memory_left_ -= size;
  return true;
}

std::uint64_t entry_reader::read(byte_view payload) {
  std::uint64_t left_out = 0;
  for (wire_reader in(payload); !in.rest().empty();) {
    entry_type type{};
    in(type);
    field_reader body(*this, in.blob());
    if (!in.ok() || !reserve(entry_overhead) || !read_entry(type, body)) ++left_out;
  }
  return left_out;
}

bool entry_reader::read_entry(entry_type type, field_reader& in) {
  switch (type) {
    case entry_type::run:
      return read_run(in);
    case entry_type::thread:
      return read_thread(in);
    case entry_type::jit_map:
      return read_jit_map(in);
    case entry_type::mapping:
      return read_object<code_mapping>(in);
    case entry_type::copy:
      return read_object<code_copy>(in);
    case entry_type::evidence:
      return read_evidence(in);
    case entry_type::process:
      return read_object<process_description>(in);
    default:
      const auto index =
          static_cast<std::size_t>(type) - static_cast<std::size_t>(entry_type::first_event);
      return index >= std::variant_size_v<event_kinds> || read_event(index, in);
  }
}

bool entry_reader::read_run(field_reader& in) {
  run_info run;
  fields(in, run);
  if (in.ok()) out_->run = std::move(run);
  return in.ok();
}

bool entry_reader::read_thread(field_reader& in) {
  thread_entry thread;
  in.key(thread.info.id);
  fields(in, thread);
  auto& [oldest, total] = thread.written;
  if (total == 0) total = oldest;  // The entry may end between the two.
  if (!in.ok() || oldest > total || total > max_sequence) return false;
  out_->threads[thread.info.id] = thread;
  return true;
}

bool entry_reader::read_jit_map(field_reader& in) {
  pid_t pid = 0;
  std::string contents;
  in.key(pid);
  in(contents);
  if (in.ok()) out_->jit_maps[pid] = std::move(contents);
  return in.ok();
}

bool entry_reader::read_evidence(field_reader& in) {
  thread_id thread{};
  thread_evidence evidence;
  in.key(thread);
  fields(in, evidence);
  for (const kept_fault& kept : evidence.faults)
    in.require(in.ok() && kept.fault->thread == thread);
  const auto& [stack, records] = evidence.announcement;
  in.require(records.empty() || (stack && records.range().total == stack->sequence));
  in.require(!evidence.trigger || evidence.trigger->thread == thread);
  if (in.ok()) out_->evidence[thread] = std::move(evidence);
  return in.ok();
}

template <typename Object>
bool entry_reader::read_object(field_reader& in) {
  std::uint64_t number = 0;
  in.key(number);
  auto object = std::make_shared<Object>();
  fields(in, *object);
  if (!in.ok() || number == 0 || !is_sound(*object)) return false;
  std::get<object_table<Object>>(objects_)[number] = std::move(object);
  return true;
}

bool entry_reader::read_event(std::size_t index, field_reader& in) {
  thread_id thread{};
  event happened{0,
                 blank_event(index, std::make_index_sequence<std::variant_size_v<event_kinds>>())};
  in.key(thread, happened.sequence);
  std::visit(
      [&](auto& what) {
        fields(in, what);
        in.require(is_sound(what));
        if constexpr (requires { what.uncertain_since; })
          what.uncertain_since = std::min(what.uncertain_since, happened.sequence);
      },
      happened.what);
  if (in.ok()) out_->events[thread].push_back(std::move(happened));
  return in.ok();
}

}  // namespace bts::file
