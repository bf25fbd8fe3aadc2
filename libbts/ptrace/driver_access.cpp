// SPDX-License-Identifier: MIT
#include "ptrace/driver_access.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <new>

namespace bts::emulation {

// It is never freed, since another thread may still use it while the process exits.
struct driver_access::shared_state {
  static inline std::atomic<shared_state*> newest = nullptr;

  const shared_state* inherited;  // By fork: it describes the parent's tracees.
  pid_t pid = getpid();
  std::atomic<bool> has_threads = false;
  std::atomic<bool> had_threads = false;
  std::mutex lock;
  driver threads;
};

namespace {

thread_local bool is_inside = false;

// When a tracing thread ends, the kernel would kill those of its tracees that are in the code
// cache.
struct farewell {
  ~farewell() {
    if (!is_driving() || is_inside) return;
    try {
      const signal_block blocked;
      driver_access(blocked)->abandon_threads();
    } catch (const std::bad_alloc&) {
      return;
    }
  }
};

}  // namespace

driver_access::shared_state* driver_access::own_state() {
  shared_state* state = shared_state::newest;
  return state != nullptr && state->pid == getpid() ? state : nullptr;
}

bool is_inside_driver() {
  return is_inside;
}

bool is_driving() {
  const auto* state = driver_access::own_state();
  return state != nullptr && state->has_threads;
}

bool has_driven() {
  const auto* state = driver_access::own_state();
  return state != nullptr && state->had_threads;
}

signal_block::signal_block() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

signal_block::~signal_block() {
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

driver_access::driver_access(const signal_block& /*blocked*/) : state_(own_state()) {
  while (state_ == nullptr) {
    shared_state* inherited = shared_state::newest;
    if (inherited == nullptr || inherited->pid != getpid()) {
      auto* made = new shared_state{inherited};
      if (!shared_state::newest.compare_exchange_strong(inherited, made)) delete made;
    }
    state_ = own_state();
  }
  [[maybe_unused]] static thread_local const farewell at_thread_exit;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  state_->lock.lock();
  is_inside = true;
}

driver_access::~driver_access() {
  if (std::uncaught_exceptions() > 0) state_->threads.note_failure();
  state_->has_threads = state_->threads.has_threads();
  if (state_->has_threads) state_->had_threads = true;
  is_inside = false;
  state_->lock.unlock();
  pthread_setcancelstate(cancel_state_, nullptr);
}

driver* driver_access::operator->() const {
  return &state_->threads;
}

}  // namespace bts::emulation
