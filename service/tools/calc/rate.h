#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/algorithms/wide.h"
#include "service/base/time.h"

namespace penstock {

// Evenly spaced calls, the first of them at time zero.
struct Rate {
  // Above zero.
  int64_t count = 1;
  Micros period = std::chrono::seconds(1);

  // When the call with this index comes, rounded down. Wide, since it may be ages away.
  Wide TimeOf(Wide index) const { return DivideDown(index * period.count(), count); }

  Wide CallsBefore(Micros time) const {
    return DivideUp(Wide{time.count()} * count, period.count());
  }
};

// "12/second", as a limit is written.
absl::StatusOr<Rate> ParseRate(std::string_view text);

}  // namespace penstock
