#pragma once

#include <cstdint>
#include <optional>

#include "service/base/time.h"
#include "service/rules/call.h"

namespace penstock {

// One call of a simulation. It owns none of its text.
struct Request {
  // Since the Unix epoch.
  Micros at{};
  // Where the input has it. Zero for a pattern.
  int64_t line = 0;
  int64_t cost = 1;
  // Whether the input gives `cost`. If not, the policy's `costs` price the call.
  bool has_own_cost = false;
  // How long it holds a concurrency slot, if that is known.
  std::optional<Micros> duration;
  Call call;
};

}  // namespace penstock
