// SPDX-License-Identifier: MIT
#include "sources/time/sampler.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <list>
#include <new>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "support/errors.hpp"
#include "x86/cycle_clock.hpp"

namespace bts {
namespace {

// This leaves it a little time to wake up in.
constexpr std::chrono::microseconds sampling_period{900};
constexpr std::chrono::microseconds flood_period{120};
// Several times what a look takes, so that a crowd of threads does not keep a processor busy.
constexpr std::chrono::microseconds period_per_thread{4};
// A thread that floods is not seen to while it is stopped.
constexpr unsigned rounds_after_flood = 16;
constexpr unsigned rounds_before_parking = 4;
// Waking it costs a system call, which a thread that stops often should not pay each time.
constexpr unsigned rounds_before_resting = 64;
constexpr std::size_t sleepers_per_bell = 64;
// Each process has bells of its own, and reading one misses the cache. A crowd of them take turns.
constexpr std::size_t bells_per_round = 256;
constexpr std::size_t sampler_stack_bytes = 256 << 10;

// From Linux 6.12 on, a thread that asks for a short slice gets a busy processor at once when it
// wakes. Before that the request changes nothing. The C library has no declaration for it.
void ask_to_wake_promptly() {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  prctl(PR_SET_TIMERSLACK, 1000);
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  attributes.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

class sampler::state {
 public:
  result<void> add(progress_probe& probe, time_keeper& out) {
    awake_.reserve(subjects_.size() + 1);  // So that waking one can't fail.
    awake_.push_back(&subjects_.insert_or_assign(&probe, subject{&probe, &out}).first->second);
    if (std::exchange(is_resting_, false)) wakeup_.notify_one();
    return std::exchange(has_tried_to_start_, true) ? result<void>() : start();
  }

  void remove(const progress_probe& probe) {
    const auto found = subjects_.find(&probe);
    if (found == subjects_.end()) return;
    if (found->second.parked_in) wake(found->second);
    std::erase(awake_, &found->second);
    subjects_.erase(found);
  }

  void end() {
    if (!thread_) return;
    {
      const std::scoped_lock locked(mutex);
      is_ending_ = true;
    }
    wakeup_.notify_one();
    pthread_join(*thread_, nullptr);
  }

  std::mutex mutex;
  cycle_clock cycles;
  pid_t process = getpid();

 private:
  struct subject;
  // Its first member lends it the bell.
  struct dormitory {
    progress_probe::doorbell bell;
    std::vector<subject*> members;
  };
  struct subject {
    progress_probe* probe;
    time_keeper* out;
    unsigned rounds_asleep = 0;
    std::optional<std::list<dormitory>::iterator> parked_in;
  };
  using sighting = progress_probe::sighting;

  // The thread takes no signal, so each goes where the caller expects it.
  result<void> start() {
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, sampler_stack_bytes);
    pthread_attr_setsigmask_np(&attributes, &all);
    const auto body = [](void* self) -> void* {
      static_cast<state*>(self)->run();
      return nullptr;
    };
    pthread_t started{};
    const int failure = pthread_create(&started, &attributes, body, this);
    pthread_attr_destroy(&attributes);
    if (failure != 0) return errno_error("can't start a thread", failure);
    thread_ = started;
    return {};
  }

  void run() {
    prctl(PR_SET_NAME, "bts-sampler");
    ask_to_wake_promptly();
    std::unique_lock locked(mutex);
    for (unsigned empty_rounds = 0; !is_ending_;) {
      const auto began = std::chrono::steady_clock::now();
      if (quick_rounds_ > 0) --quick_rounds_;
      try {
        answer_bells();
        look_at_the_awake();
      } catch (const std::bad_alloc&) {
        quick_rounds_ = 0;  // The tracing thread will meet the shortage too, and report it.
      }
      empty_rounds = subjects_.empty() ? empty_rounds + 1 : 0;
      is_resting_ = empty_rounds > rounds_before_resting;
      // However long a round takes, the tracing thread gets its turn with the lock.
      const auto period = std::max(quick_rounds_ > 0 ? flood_period : sampling_period,
                                   period_per_thread * std::ssize(awake_));
      const auto next =
          std::max(began + period, std::chrono::steady_clock::now() + flood_period / 2);
      if (is_resting_)
        wakeup_.wait(locked);
      else
        wakeup_.wait_until(locked, next);
    }
  }

  // Whether it is still asleep.
  bool look_at(subject& one) {
    const sighting seen = one.probe->look(*one.out, cycles, progress_probe::urgency::routine);
    if (seen == sighting::flooding) quick_rounds_ = rounds_after_flood;
    one.rounds_asleep = seen == sighting::asleep ? one.rounds_asleep + 1 : 0;
    return seen == sighting::asleep;
  }

  void look_at_the_awake() {
    for (std::size_t index = awake_.size(); index-- > 0;) {
      subject& one = *awake_[index];
      if (!look_at(one) || one.rounds_asleep < rounds_before_parking) continue;
      park(one);
      awake_[index] = awake_.back();
      awake_.pop_back();
    }
  }

  void park(subject& sleeper) {
    const progress_probe::doorbell own = sleeper.probe->own_bell();
    auto room = std::ranges::find_if(dormitories_, [&own](const dormitory& each) {
      return each.bell.space == own.space && each.members.size() < sleepers_per_bell;
    });
    if (room == dormitories_.end())
      room = dormitories_.insert(room, {own, {&sleeper}});
    else
      room->members.push_back(&sleeper);
    sleeper.parked_in = room;
    sleeper.probe->ring_on_waking(room->bell.address);
    // It may have woken before it knew of the bell, so it gets one more look.
    __atomic_store_n(room->bell.is_rung, 1, __ATOMIC_RELAXED);
  }

  // If it has lent its bell, the others are parked anew in the next round.
  void wake(subject& sleeper) {
    const auto room = *sleeper.parked_in;
    const bool is_lender = room->members.front() == &sleeper;
    std::erase_if(room->members, [&](subject* member) {
      if (!is_lender && member != &sleeper) return false;
      member->parked_in.reset();
      member->probe->ring_on_waking(0);
      awake_.push_back(member);
      return true;
    });
    if (is_lender) dormitories_.erase(room);
  }

  void answer_bells() {
    woken_.clear();
    for (std::size_t left = std::min(dormitories_.size(), bells_per_round); left > 0; --left) {
      const dormitory& room = dormitories_.front();
      dormitories_.splice(dormitories_.end(), dormitories_, dormitories_.begin());
      if (__atomic_load_n(room.bell.is_rung, __ATOMIC_RELAXED) == 0) continue;
      __atomic_store_n(room.bell.is_rung, 0, __ATOMIC_SEQ_CST);
      for (subject* member : room.members)
        if (!look_at(*member)) woken_.push_back(member);
    }
    for (subject* one : woken_)
      if (one->parked_in) wake(*one);
  }

  std::unordered_map<const progress_probe*, subject> subjects_;
  std::vector<subject*> awake_;
  std::list<dormitory> dormitories_;
  std::vector<subject*> woken_;

  std::optional<pthread_t> thread_;
  std::condition_variable wakeup_;
  unsigned quick_rounds_ = 0;
  bool has_tried_to_start_ = false;
  bool is_resting_ = false;
  bool is_ending_ = false;
};

sampler::sampler() : state_(std::make_unique<state>()) {}

// The child of a fork has the thread's state, in any condition, and not the thread.
sampler::~sampler() {
  if (is_in_its_process())
    state_->end();
  else [[maybe_unused]]
    const state* left_alone = state_.release();
}

std::unique_lock<std::mutex> sampler::lock() {
  return std::unique_lock(state_->mutex);
}

bool sampler::is_in_its_process() const {
  return getpid() == state_->process;
}

cycle_clock& sampler::cycles() {
  return state_->cycles;
}

result<void> sampler::add(progress_probe& probe, time_keeper& out) {
  return state_->add(probe, out);
}

void sampler::remove(const progress_probe& probe) {
  state_->remove(probe);
}

}  // namespace bts
