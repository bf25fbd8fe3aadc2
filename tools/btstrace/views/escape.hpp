// SPDX-License-Identifier: MIT
#pragma once

#include <bts/escape.hpp>
