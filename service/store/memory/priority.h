#pragma once

#include <algorithm>
#include <cstdint>

#include "service/algorithms/charge.h"
#include "service/algorithms/limit.h"

namespace penstock {

// How late a bucket is forgotten when memory runs out. It is saved with the bucket.
struct Priority {
  static constexpr uint8_t kSpent = 30;
  static constexpr uint8_t kRefusing = 31;

  // Below kSpent, the share of the limit that was in use at the last charge.
  uint8_t worth = 0;
  // Whether the operator has named the caller. It stays set until the bucket is fresh.
  bool named = false;

  friend bool operator==(const Priority&, const Priority&) = default;
};

// Returns the worth of a bucket that has `remaining` units left of `full`.
constexpr uint8_t WorthOf(int64_t remaining, int64_t full) {
  if (remaining <= 0) return Priority::kSpent;
  return static_cast<uint8_t>(std::max<int64_t>(full - remaining, 0) * Priority::kSpent / full);
}

// Returns the priority in which a settled charge leaves its bucket. A look or a refusal can only
// raise it, because it may have asked under a larger limit.
inline Priority PriorityAfter(const Charge& charge, const Outcome& outcome, Priority before) {
  const bool asked = AsksForRoom(charge.action);
  // A release or a settlement that found nothing has changed nothing.
  if (!asked && !outcome.fits) return before;
  const uint8_t worth = asked && !outcome.fits
                            ? Priority::kRefusing
                            : WorthOf(outcome.remaining, FullBalance(charge.limit));
  return {.worth = asked && !outcome.taken ? std::max(worth, before.worth) : worth,
          .named = charge.named || before.named};
}

}  // namespace penstock
