// SPDX-License-Identifier: MIT
#include "ptrace/space_pool.hpp"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace bts::emulation {
namespace {

// A child of vfork runs in its parent's space, and leaves there whatever we map.
pid_t owner_of_space(const traced_thread& thread) {
  const auto parent = static_cast<pid_t>(proc_status(thread.task.tid()).number("PPid"));
  const bool shares = syscall(SYS_kcmp, thread.task.tid(), parent, KCMP_VM, 0, 0) == 0;
  return shares ? parent : thread.info.pid;
}

// The listener lives inside the space, so its reference to that can't dangle.
code_tracker::listener listener_for_translator(address_space& space) {
  const auto ignore = [](const auto&... /*unused*/) {};
  code_tracker::listener listener;
  listener.mapped = ignore;
  listener.unmapped = ignore;
  listener.saved = ignore;
  listener.left_unsaved = ignore;
  listener.found = [&space](address_range range, const file_identity& file) {
    if (space.extension) space.extension->code_found(range, file);
  };
  listener.changed = [&space](address_range range) {
    if (space.extension) space.extension->code_changed(range);
  };
  return listener;
}

std::shared_ptr<address_space> open_space(pid_t tid) {
  auto space = std::make_shared<address_space>(false);
  if (!space->memory.open(tid)) return nullptr;
  space->code.listen(listener_for_translator(*space));
  space->code.distrust(std::nullopt);
  if (const auto found = find_system_call_instruction(tid, space->memory)) {
    space->system_call_instruction = *found;
  }
  return space;
}

}  // namespace

bool space_pool::join(traced_thread& thread, bool may_create) {
  const std::pair key(gettid(), owner_of_space(thread));
  auto known = spaces_.find(key);
  if (known == spaces_.end() || !known->second->memory.is_in_use()) {
    sweep();
    auto made = may_create ? open_space(thread.task.tid()) : nullptr;
    if (!made) return false;
    known = spaces_.insert_or_assign(key, std::move(made)).first;
  }
  thread.space = known->second;
  thread.space->threads.push_back(&thread);
  thread.space->memory.add_thread(thread.task);
  return true;
}

void space_pool::leave(traced_thread& thread) {
  if (!thread.space) return;
  std::erase(thread.space->threads, &thread);
  thread.space->memory.remove_thread(thread.task);
  thread.space.reset();
}

void space_pool::forget(pid_t pid) {
  spaces_.erase({gettid(), pid});
}

void space_pool::sweep() {
  std::erase_if(spaces_, [](const auto& entry) {
    const address_space& space = *entry.second;
    return space.threads.empty() && (!space.extension || !space.memory.is_in_use());
  });
}

}  // namespace bts::emulation
