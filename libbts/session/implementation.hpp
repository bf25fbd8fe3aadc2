// SPDX-License-Identifier: MIT
#pragma once

#include "session/tracer.hpp"

namespace bts {

class session::implementation final : public tracer {
 public:
  using tracer::tracer;
};

}  // namespace bts
