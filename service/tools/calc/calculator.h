#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "service/algorithms/limit.h"
#include "service/base/time.h"
#include "service/tools/calc/rate.h"

namespace penstock {

// The most calls that `limit` admits in any span as long as `window`. For the two buckets the span
// includes both ends; for the three windows it leaves out the last. `window` must be above zero,
// and the answer within int64.
int64_t WorstCase(const Limit& limit, Micros window);

// What becomes of a caller who keeps to a rate, from a fresh bucket and the start of a window.
struct Forecast {
  enum class Kind : uint8_t {
    kNeverRefused,
    kRefused,
    // The rate is too high, but the search ended at `at` without a refusal.
    kRefusedLater,
  };

  Kind kind = Kind::kNeverRefused;
  Micros at{};
  // Calls that passed before `at`.
  int64_t passed = 0;
};

Forecast FirstRefusal(const Limit& limit, const Rate& rate);

struct CalcInput {
  // Here a `burst` of zero means none, and each setting applies to the algorithm that has it.
  Limit limit;
  Micros window{};
  std::optional<Rate> target;
};

struct Calculation {
  struct Alternative {
    Limit limit;
    int64_t worst_case = 0;
    std::optional<Forecast> forecast;
  };

  // The headers of one among many calls that come at once.
  struct Headers {
    // From 1.
    int64_t call = 0;
    bool allowed = true;
    int64_t remaining = 0;
    Micros reset_after{};
    // If refused. May be kNever.
    Micros retry_after{};
  };

  // rate * window + burst, rounded down.
  int64_t max_requests = 0;
  // Between calls at the sustained rate, rounded up. kNever for a limit of zero.
  Micros interval{};
  // For the input's own algorithm and burst.
  std::optional<Forecast> forecast;
  // The same rate under every algorithm.
  std::vector<Alternative> alternatives;
  // What the limit means in a rule file, where a bucket with no `burst` holds the whole limit.
  Limit rule;
  // Under `rule`: the first call, the last that passes and the first that does not.
  std::vector<Headers> headers;
};

absl::StatusOr<Calculation> Calculate(const CalcInput& input);

}  // namespace penstock
