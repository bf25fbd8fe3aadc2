# SPDX-License-Identifier: MIT
bts_add_layer(records
  USES support
  PUBLISHES event.hpp evidence.hpp history.hpp record.hpp source.hpp time.hpp timeline.hpp
            trace.hpp trigger.hpp)
