// SPDX-License-Identifier: MIT
#include "file/entry_writer.hpp"

#include "file/evidence_codec.hpp"

namespace bts::file {

// Builds one entry. Objects that it refers to are stored on the way, and so come before it.
class entry_writer::field_writer {
 public:
  explicit field_writer(entry_writer& owner) : owner_(&owner) {}

  template <typename... Fields>
  void operator()(const Fields&... plain) {
    wire_writer{body_}(plain...);
  }
  template <typename Enum>
  void choice(Enum value, Enum /*last*/) {
    (*this)(value);
  }
  void nested(const std::string& text) { (*this)(text); }
  template <typename Structure>
  void nested(const Structure& structure) {
    field_writer inner(*owner_);
    fields(inner, structure);
    (*this)(inner.body_);
  }
  template <typename Structure>
  void nested(const std::shared_ptr<const Structure>& pointer) {
    if (pointer)
      nested(*pointer);
    else
      (*this)(0);
  }
  void list(const auto& items) {
    (*this)(items.size());
    for (const auto& item : items) nested(item);
  }
  void packed(const auto& items) { (*this)(pack_items(items)); }
  void shared(const auto& object) { (*this)(object ? owner_->store_once(object) : 0); }
  void if_present(const auto& holder) {
    (*this)(static_cast<bool>(holder));
    if (holder) fields(*this, *holder);
  }

  void finish(entry_type type) { wire_writer{owner_->pending_}(type, body_); }

 private:
  entry_writer* owner_;
  bytes body_;
};

template <typename Object>
std::uint64_t entry_writer::store_once(const std::shared_ptr<const Object>& object) {
  forget_dead_objects();
  stored_object& stored = objects_[object.get()];
  if (stored.alive.expired()) {
    stored = {object, ++object_count_};
    field_writer out(*this);
    out(stored.number);
    fields(out, *object);
    out.finish(std::same_as<Object, code_mapping> ? entry_type::mapping
               : std::same_as<Object, code_copy>  ? entry_type::copy
                                                  : entry_type::process);
  }
  return stored.number;
}

void entry_writer::forget_dead_objects() {
  if (objects_.size() < 2 * objects_after_sweep_ + 1024) return;
  std::erase_if(objects_, [](const auto& known) { return known.second.alive.expired(); });
  objects_after_sweep_ = objects_.size();
}

void entry_writer::add(const run_info& run) {
  field_writer out(*this);
  fields(out, run);
  out.finish(entry_type::run);
}

void entry_writer::add(const thread_entry& thread) {
  field_writer out(*this);
  out(thread.info.id);
  fields(out, thread);
  out.finish(entry_type::thread);
}

void entry_writer::add(thread_id thread, const event& happened) {
  field_writer out(*this);
  out(thread, happened.sequence);
  std::visit([&out](const auto& what) { fields(out, what); }, happened.what);
  out.finish(static_cast<entry_type>(static_cast<std::size_t>(entry_type::first_event) +
                                     happened.what.index()));
}

void entry_writer::add_evidence(thread_id thread, const thread_evidence& evidence) {
  field_writer out(*this);
  out(thread);
  fields(out, evidence);
  out.finish(entry_type::evidence);
}

void entry_writer::add_jit_map(pid_t pid, std::string_view contents) {
  field_writer out(*this);
  out(pid, std::string(contents));
  out.finish(entry_type::jit_map);
}

}  // namespace bts::file
