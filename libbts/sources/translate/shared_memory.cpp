// SPDX-License-Identifier: MIT
#include "sources/translate/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "support/errors.hpp"

namespace bts::translate {
namespace {

constexpr syscall_arguments memfd_arguments = {0, MFD_CLOEXEC | MFD_ALLOW_SEALING};

result<shared_view> adopt_mapping(void* data, std::uint64_t size) {
  if (data == MAP_FAILED) return errno_error("can't map the memory shared with it");
  madvise(data, size, MADV_DONTFORK);
  return shared_view(static_cast<std::uint8_t*>(data), size);
}

result<shared_view> map_memfd(pid_t tid, std::uint64_t descriptor, const sharing_request& wanted) {
  const std::string path = proc_path(tid, "fd/" + std::to_string(descriptor));
  const unique_fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file || ftruncate(file.get(), static_cast<off_t>(wanted.total_bytes)) < 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    return errno_error("can't share memory with it");
  }
  return adopt_mapping(
      mmap(nullptr, wanted.mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0),
      wanted.mapped_bytes);
}

// Going past this limit would raise SIGXFSZ in the tracer.
result<void> check_file_size(std::uint64_t size) {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (file_size.rlim_cur >= size) return {};
  return make_error(error_code::unsupported, "the file size limit also binds its shared memory",
                    "lift it with ulimit -f unlimited");
}

// Leaves the process with the descriptor, and its call of mmap queued.
result<shared_view> make_memfd(pid_t tid, injector& calls, const sharing_request& wanted,
                               std::uint64_t& descriptor) {
  BTS_TRY(check_file_size(wanted.total_bytes));
  BTS_TRY(calls.check("close", SYS_close, {}));
  const std::uint8_t name[] = "btstrace";
  syscall_arguments arguments = memfd_arguments;
  arguments[0] = BTS_TRY(calls.lend_stack(name));
  descriptor = BTS_TRY(calls.call("memfd_create", SYS_memfd_create, arguments));
  auto view = map_memfd(tid, descriptor, wanted);
  if (!view) {
    BTS_TRY(calls.call("close", SYS_close, {descriptor}));
    return view;
  }
  calls.queue("mmap", SYS_mmap,
              {wanted.address, wanted.mapped_bytes, PROT_READ | PROT_EXEC,
               MAP_SHARED | MAP_FIXED_NOREPLACE, descriptor, 0});
  return view;
}

result<shared_view> share_memfd(pid_t tid, injector& calls, const sharing_request& wanted) {
  std::uint64_t descriptor = 0;
  shared_view view = BTS_TRY(make_memfd(tid, calls, wanted, descriptor));
  BTS_TRY(calls.call("close", SYS_close, {descriptor}));
  return view;
}

// Only the process's own user may attach the segment, and only until the process has.
result<void> attach_segment(pid_t tid, injector& calls, int segment,
                            const sharing_request& wanted) {
  struct stat owner{};
  shmid_ds settings{};
  if (stat(proc_path(tid, "").c_str(), &owner) < 0 || shmctl(segment, IPC_STAT, &settings) < 0) {
    return errno_error("can't share memory with it");
  }
  settings.shm_perm.uid = owner.st_uid;
  shmctl(segment, IPC_SET, &settings);

  const syscall_arguments unmap_rest{wanted.address + wanted.mapped_bytes,
                                     wanted.total_bytes - wanted.mapped_bytes};
  const syscall_arguments protect{wanted.address, wanted.mapped_bytes, PROT_READ | PROT_EXEC};
  BTS_TRY(calls.check("munmap", SYS_munmap, unmap_rest));
  BTS_TRY(calls.check("mprotect", SYS_mprotect, protect));
  BTS_TRY(calls.call("shmat", SYS_shmat,
                     {static_cast<std::uint64_t>(segment), wanted.address, SHM_EXEC}));
  settings.shm_perm.mode = 0;
  shmctl(segment, IPC_SET, &settings);
  BTS_TRY(calls.call("munmap", SYS_munmap, unmap_rest));
  BTS_TRY(calls.call("mprotect", SYS_mprotect, protect));
  return {};
}

result<shared_view> share_segment(pid_t tid, injector& calls, const sharing_request& wanted) {
  if (read_link(proc_path(tid, "ns/ipc")) != read_link("/proc/thread-self/ns/ipc")) {
    return make_error(error_code::unsupported, "it is in another IPC namespace");
  }
  const int segment = shmget(IPC_PRIVATE, wanted.total_bytes, IPC_CREAT | SHM_NORESERVE | S_IRWXU);
  if (segment < 0) return errno_error("can't create a System V segment");
  auto view = adopt_mapping(shmat(segment, nullptr, 0), wanted.total_bytes);
  // Linux lets a removed segment be attached, and frees it when the last mapping goes.
  shmctl(segment, IPC_RMID, nullptr);
  if (!view) return view;
  view->truncate(wanted.mapped_bytes);
  BTS_TRY(attach_segment(tid, calls, segment, wanted));
  return view;
}

}  // namespace

shared_view& shared_view::operator=(shared_view&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

// Given an old size of 0, mremap maps the same memory a second time, and as much more as is asked.
result<shared_view> shared_view::map_following(std::uint64_t bytes) const {
  void* mapped = mremap(data_ + size_ - page_size, 0, page_size + bytes, MREMAP_MAYMOVE);
  if (mapped == MAP_FAILED) return errno_error("can't map the memory shared with it");
  munmap(mapped, page_size);
  return shared_view(static_cast<std::uint8_t*>(mapped) + page_size, bytes);
}

void shared_view::truncate(std::uint64_t bytes) {
  if (bytes < size_) munmap(data_ + bytes, size_ - bytes);
  size_ = std::min(size_, bytes);
}

shared_view shared_view::split_last_page() {
  size_ -= page_size;
  return {data_ + size_, page_size};
}

result<shared_view> share_memory(traced_thread& thread, injector& calls,
                                 const sharing_request& wanted) {
  auto by_memfd = share_memfd(thread.task.tid(), calls, wanted);
  if (by_memfd || thread.task.was_killed() || is_shortage(by_memfd.error())) return by_memfd;
  auto by_segment = share_segment(thread.task.tid(), calls, wanted);
  return by_segment ? std::move(by_segment) : std::move(by_memfd);
}

result<shared_view> queue_sharing(traced_thread& thread, injector& calls,
                                  const sharing_request& wanted) {
  std::uint64_t descriptor = 0;
  shared_view view = BTS_TRY(make_memfd(thread.task.tid(), calls, wanted, descriptor));
  calls.queue_close(descriptor);
  return view;
}

result<read_only_memory> make_read_only_memory(std::uint64_t size) {
  BTS_TRY(check_file_size(size));
  unique_fd file(memfd_create("btstrace", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) < 0)
    return errno_error("can't make memory to share");
  shared_view view = BTS_TRY(
      adopt_mapping(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0), size));
  constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
  if (fcntl(file.get(), F_ADD_SEALS, seals) < 0) return errno_error("can't seal shared memory");
  return read_only_memory{std::move(file), std::move(view)};
}

bool may_share_memory(const traced_thread& thread) {
  return thread.policy.allows({SYS_memfd_create, memfd_arguments}) ||
         thread.policy.allows({SYS_shmat, {0, 0, SHM_EXEC}});
}

}  // namespace bts::translate
