// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace bts::file {

// What is wrong with a file: each fault once, and not more of them than a person would read.
class damage_log {
 public:
  void add(std::string sentence) {
    if (sentences_.size() > limit || std::ranges::find(sentences_, sentence) != sentences_.end())
      return;
    sentences_.push_back(sentences_.size() < limit ? std::move(sentence)
                                                   : "there is more damage than is listed");
  }
  [[nodiscard]] const std::vector<std::string>& sentences() const { return sentences_; }

 private:
  static constexpr std::size_t limit = 100;
  std::vector<std::string> sentences_;
};

}  // namespace bts::file
