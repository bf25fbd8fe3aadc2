// SPDX-License-Identifier: MIT
#include "views/loop_folder.hpp"

#include <algorithm>
#include <utility>

namespace bts::tool {
namespace {

constexpr std::size_t longest_body = 48;
constexpr std::size_t fewest_runs = 3;

}  // namespace

std::uint64_t folded_step::branches() const {
  std::uint64_t sum = body.empty() ? 1 : 0;
  for (const folded_step& step : body) sum += step.branches();
  return sum * repeats;
}

bool folded_step::repeats_step(const folded_step& other) const {
  return taken.from == other.taken.from && taken.to == other.taken.to && repeats == other.repeats &&
         std::ranges::equal(body, other.body, &folded_step::repeats_step);
}

void loop_folder::add(folded_step step) {
  while (!loop_.body.empty()) {
    if (!step.repeats_step(loop_.body[held_.size()])) {
      end_loop();
      continue;
    }
    if (held_.size() + 1 < loop_.body.size()) return held_.push_back(std::move(step));
    held_.clear();
    ++loop_.repeats;
    return;
  }
  held_.push_back(std::move(step));
  for (std::size_t period = 1; period * fewest_runs <= held_.size(); ++period)
    if (ends_in_loop(period)) return start_loop(period);
  if (held_.size() == longest_body * fewest_runs) emit_oldest();
}

bool loop_folder::ends_in_loop(std::size_t period) const {
  const auto newest = held_.rbegin();
  const auto distance = static_cast<std::ptrdiff_t>(period);
  return std::equal(newest, newest + distance * std::ptrdiff_t{fewest_runs - 1}, newest + distance,
                    std::mem_fn(&folded_step::repeats_step));
}

void loop_folder::start_loop(std::size_t period) {
  while (held_.size() > period * fewest_runs) emit_oldest();
  held_.resize(period);
  loop_ = {held_.front().taken, {held_.begin(), held_.end()}, fewest_runs};
  held_.clear();
}

void loop_folder::end_loop() {
  emit_(std::exchange(loop_, {}));
  for (folded_step& step : std::exchange(held_, {})) add(std::move(step));
}

void loop_folder::emit_oldest() {
  emit_(std::move(held_.front()));
  held_.pop_front();
}

void loop_folder::flush() {
  while (!loop_.body.empty()) end_loop();
  while (!held_.empty()) emit_oldest();
}

}  // namespace bts::tool
