// SPDX-License-Identifier: MIT
#include "records/direct_sink.hpp"

#include <atomic>

namespace bts {
namespace {

std::atomic<direct_sink (*)(trace_sink&)> direct_sink_finder{nullptr};

}  // namespace

direct_sink direct_sink::of(trace_sink* sink) {
  const auto finder = direct_sink_finder.load();
  return finder != nullptr && sink != nullptr ? finder(*sink) : direct_sink();
}

void direct_sink::set_finder(direct_sink (*finder)(trace_sink& sink)) {
  direct_sink_finder = finder;
}

}  // namespace bts
