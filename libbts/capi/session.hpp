// SPDX-License-Identifier: MIT
#pragma once

#include <bts/session.hpp>

#include "capi/boundary.hpp"

struct bts_session {
  bts::session value;
  bts_trace trace{&value};
};
