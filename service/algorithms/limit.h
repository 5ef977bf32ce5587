#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "service/algorithms/schedule.h"
#include "service/base/time.h"

namespace penstock {

// The values are stored; never renumber them.
enum class Algorithm : uint8_t {
  kTokenBucket = 0,
  kFixedWindow = 1,
  kSlidingLog = 2,
  kSlidingCounter = 3,
  kLeakyBucket = 4,
  kConcurrency = 5,
  // No limit, but a number that is kept for a span of time. See term.h.
  kTerm = 6,
};

// Fixed windows that follow the calendar and not multiples of the period.
enum class Calendar : uint8_t { kNone = 0, kWeek = 1, kMonth = 2, kYear = 3 };

// These bounds keep every stored number below 2^53, where Lua is exact.
inline constexpr int64_t kMaxCount = 1'000'000'000'000;
inline constexpr Micros kMaxPeriod = std::chrono::days(366);
// The longest that a bucket may take to refill, from a burst or from debt.
inline constexpr Micros kMaxRefill = std::chrono::days(3660);
// Greater costs are cut to this, which no limit can hold.
inline constexpr int64_t kMaxCost = kMaxCount + 1;
// Use beyond this, which only debt can reach, is not recorded.
inline constexpr int64_t kMaxUsed = 1000 * kMaxCount;
inline constexpr int32_t kMaxSlots = 100;
inline constexpr int64_t kMaxConcurrent = 100'000;

// What one bucket allows. The arithmetic takes only limits that Validate passes.
struct Limit {
  Algorithm algorithm = Algorithm::kTokenBucket;
  // Fixed window only.
  Calendar calendar = Calendar::kNone;
  // Whether it is ever charged past what it holds, as meters and descriptor
  // files are. Only a leaky bucket needs to know, to tell debt from a costly call.
  bool runs_into_debt = false;
  // Sliding counter only.
  int32_t slots = 6;
  // Units per period, or slots held at once. Zero refuses all.
  int64_t count = 0;
  // Whole milliseconds. For concurrency, the term of a lease.
  Micros period = std::chrono::seconds(1);
  // Token bucket only: the most that passes at once. Zero means `count`.
  int64_t burst = 0;
  // Token bucket only: if set, `burst - count` is an overdraft.
  Micros burst_window{};
  // Leaky bucket only: units that may wait.
  int64_t queue = 0;
  // Only if it TakesSchedule. Matching sets it for each call.
  Schedule schedule;

  friend bool operator==(const Limit&, const Limit&) = default;
};

// Whether it counts slots that calls hold, and not a rate.
constexpr bool IsSlot(const Limit& limit) { return limit.algorithm == Algorithm::kConcurrency; }

// Whether its use drains evenly, as backlog.h describes.
constexpr bool Drains(Algorithm algorithm) {
  return algorithm == Algorithm::kTokenBucket || algorithm == Algorithm::kLeakyBucket;
}

// Whether it keeps its use in order of time, as ledger.h describes.
constexpr bool HasLedger(Algorithm algorithm) {
  return algorithm == Algorithm::kSlidingLog || algorithm == Algorithm::kSlidingCounter;
}

// Whether it is a fixed window of a day, a week, a month or a year.
constexpr bool TakesSchedule(const Limit& limit) {
  return limit.algorithm == Algorithm::kFixedWindow &&
         (limit.calendar != Calendar::kNone || limit.period == std::chrono::days(1));
}

// Says in a rule file's words which bound `limit` breaks.
absl::Status Validate(const Limit& limit);

// The most units that a full bucket admits at once.
int64_t Capacity(const Limit& limit);

// The instances of a fleet see a window begin up to this far apart.
inline constexpr Micros kWindowTolerance = std::chrono::seconds(1);

// Returns the wall time at which the fixed window that holds `wall` ends.
Micros WindowEnd(const Limit& limit, Micros wall);

// Returns the use above which Remaining is negative.
int64_t MostUsedWithoutDebt(const Limit& limit);

// What remains of a full bucket: its capacity less any overdraft.
int64_t FullBalance(const Limit& limit);

}  // namespace penstock
