// SPDX-License-Identifier: MIT
#include "file/entry_reader.hpp"

#include <algorithm>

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

bool is_sound(const code_mapping& mapping) {
  return mapping.start <= mapping.end;
}

bool is_sound(const code_copy& copy) {
  return copy.address + copy.contents.size() >= copy.address;
}

template <typename Event>
bool is_sound(const Event& what) {
  if constexpr (std::same_as<Event, code_unmapped>) return what.start <= what.end;
  return true;
}

}  // namespace

class entry_reader::field_reader : public wire_reader {
 public:
  field_reader(entry_reader& owner, byte_view body) : wire_reader(body), owner_(&owner) {}

  void list(std::vector<std::string>& texts) {
    const std::uint64_t count = number();
    require(count <= rest().size() && owner_->reserve(count * sizeof(std::string)));
    texts.resize(ok() ? count : 0);
    for (std::string& text : texts) (*this)(text);
  }
  template <typename Object>
  void shared(std::shared_ptr<const Object>& object) {
    const auto& table = std::get<object_table<Object>>(owner_->objects_);
    const auto found = table.find(number());
    require(found != table.end());
    if (ok()) object = found->second;
  }
  void if_present(std::optional<std::uint64_t>& holder) {
    if (number() != 0) holder = number();
  }
  void if_present(std::shared_ptr<const crash_state>& holder) {
    if (number() == 0) return;
    require(owner_->reserve(sizeof(crash_state)));
    auto crash = std::make_shared<crash_state>();
    fields(*this, *crash);
    holder = std::move(crash);
  }

 private:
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
    default:
      const auto index =
          static_cast<std::size_t>(type) - static_cast<std::size_t>(entry_type::first_event);
      return index >= std::variant_size_v<event_kinds> || read_event(index, in);
  }
}

bool entry_reader::read_run(field_reader& in) {
  run_info run;
  fields(in, run);
  if (!in.ok() || run.source > source_kind::step || run.end > run_end::snapshot) return false;
  out_->run = std::move(run);
  return true;
}

bool entry_reader::read_thread(field_reader& in) {
  thread_entry thread;
  fields(in, thread);
  const auto [oldest, total] = thread.written;
  if (!in.ok() || thread.info.source > source_kind::step || oldest > total || total > max_sequence)
    return false;
  out_->threads[thread.info.id] = thread;
  return true;
}

bool entry_reader::read_jit_map(field_reader& in) {
  pid_t pid = 0;
  std::string contents;
  in(pid, contents);
  if (in.ok()) out_->jit_maps[pid] = std::move(contents);
  return in.ok();
}

template <typename Object>
bool entry_reader::read_object(field_reader& in) {
  const std::uint64_t number = in.number();
  auto object = std::make_shared<Object>();
  fields(in, *object);
  if (!in.ok() || !is_sound(*object)) return false;
  std::get<object_table<Object>>(objects_)[number] = std::move(object);
  return true;
}

bool entry_reader::read_event(std::size_t index, field_reader& in) {
  thread_id thread{};
  event happened{0,
                 blank_event(index, std::make_index_sequence<std::variant_size_v<event_kinds>>())};
  in(thread, happened.sequence);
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
