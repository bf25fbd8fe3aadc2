// SPDX-License-Identifier: MIT
#include <algorithm>
#include <deque>
#include <utility>

#include <bts/loop_folder.hpp>

namespace bts {
namespace {

constexpr std::size_t longest_body = 48;
constexpr std::size_t fewest_runs = 3;

// Whether two steps did the same, whenever that was.
bool is_same_step(const folded_step& a, const folded_step& b) {
  return a.taken.from == b.taken.from && a.taken.to == b.taken.to && a.repeats == b.repeats &&
         std::ranges::equal(a.body, b.body, [](const auto& inner_a, const auto& inner_b) {
           return is_same_step(*inner_a, *inner_b);
         });
}

}  // namespace

// Folds one level of loops. Nested loops take a chain of these.
class folding_stage {
 public:
  explicit folding_stage(std::function<void(folded_step)> emit) : emit_(std::move(emit)) {}

  void add(folded_step step) {
    while (!loop_.body.empty() && !is_same_step(step, *loop_.body[held_.size()])) end_loop();
    if (!loop_.body.empty() && held_.size() + 1 == loop_.body.size()) {
      held_.clear();
      ++loop_.repeats;
      return;
    }
    held_.push_back(std::move(step));
    if (!loop_.body.empty()) return;
    for (std::size_t period = 1; period * fewest_runs <= held_.size(); ++period)
      if (ends_in_loop(period)) return start_loop(period);
    if (held_.size() == longest_body * fewest_runs) emit_oldest();
  }

  void flush() {
    while (!loop_.body.empty()) end_loop();
    while (!held_.empty()) emit_oldest();
  }

 private:
  [[nodiscard]] bool ends_in_loop(std::size_t period) const {
    const auto newest = held_.rbegin();
    const auto distance = static_cast<std::ptrdiff_t>(period);
    return std::equal(
        newest, newest + distance * std::ptrdiff_t{fewest_runs - 1}, newest + distance,
        [](const folded_step& a, const folded_step& b) { return is_same_step(a, b); });
  }

  void start_loop(std::size_t period) {
    while (held_.size() > period * fewest_runs) emit_oldest();
    loop_ = {.taken = held_.front().taken, .repeats = fewest_runs};
    for (std::size_t index = 0; index < period; ++index)
      loop_.body.push_back(std::make_unique<folded_step>(std::move(held_[index])));
    held_.clear();
  }

  // The unfinished run may begin another loop, so it is added again.
  void end_loop() {
    loop_.branches = 0;
    for (const auto& step : loop_.body) loop_.branches += step->branches * loop_.repeats;
    emit_(std::exchange(loop_, {}));
    for (folded_step& step : std::exchange(held_, {})) add(std::move(step));
  }

  void emit_oldest() {
    emit_(std::move(held_.front()));
    held_.pop_front();
  }

  std::function<void(folded_step)> emit_;
  std::deque<folded_step> held_;  // In a loop: the run that is under way.
  folded_step loop_;              // Without a body outside a loop.
};

class loop_folder::implementation {
 public:
  explicit implementation(consumer emit) : outer(std::move(emit)) {}

  folding_stage outer;
  folding_stage middle{[this](folded_step step) { outer.add(std::move(step)); }};
  folding_stage inner{[this](folded_step step) { middle.add(std::move(step)); }};
};

loop_folder::loop_folder(consumer emit)
    : state_(std::make_unique<implementation>(std::move(emit))) {}
loop_folder::loop_folder(loop_folder&&) noexcept = default;
loop_folder& loop_folder::operator=(loop_folder&&) noexcept = default;
loop_folder::~loop_folder() = default;

void loop_folder::add(const resolved_branch& taken) {
  state_->inner.add({.taken = taken});
}

void loop_folder::flush() {
  state_->inner.flush();
  state_->middle.flush();
  state_->outer.flush();
}

}  // namespace bts
