#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "service/rules/spec/diagnostics.h"

namespace penstock {

// What may stand beside a rate.
struct LimitSettings {
  Text algorithm;
  Text burst;
  Text burst_window;
  Text slots;
  Text queue;
};

// The name of each setting.
inline constexpr std::array<std::pair<std::string_view, Text LimitSettings::*>, 5> kLimitSettings =
    {{
        {"algorithm", &LimitSettings::algorithm},
        {"burst", &LimitSettings::burst},
        {"burst_window", &LimitSettings::burst_window},
        {"slots", &LimitSettings::slots},
        {"queue", &LimitSettings::queue},
    }};

struct LimitSpec {
  // "600/minute".
  Text rate;
  LimitSettings settings;
};

// Limits that all apply. No limit at all means unlimited.
struct LimitListSpec {
  uint32_t line = 0;
  std::vector<LimitSpec> items;
};

}  // namespace penstock
