#pragma once

#include <cstdint>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/wide.h"

// Use that drains evenly, as the token and leaky buckets keep it.
//
// It is counted in parts. A unit is `period` parts, and `rate` parts drain each
// microsecond, so nothing is ever rounded away. The bucket holds the first
// microsecond at which it has all drained (`full_at`), and by how many parts
// that overshoots (`amount`).
namespace penstock {

inline Wide Parts(const Limit& limit, int64_t units) { return Wide{units} * limit.period.count(); }

// Rounded up.
inline int64_t Units(const Limit& limit, Wide parts) {
  return static_cast<int64_t>(DivideUp(parts, limit.period.count()));
}

struct Backlog {
  Wide parts = 0;
  // Above zero unless `parts` is zero.
  int64_t rate = 0;

  // Rounded up.
  Micros TimeToFallTo(Wide level) const {
    if (parts <= level) return Micros::zero();
    return Micros(static_cast<int64_t>(DivideUp(parts - level, rate)));
  }
};

// Returns the use as `limit` judges it: drained since the last charge at the faster of the
// bucket's rate and its own.
inline Backlog BacklogOf(const Limit& limit, const Bucket& bucket, Micros now) {
  Wide parts = (Wide{(bucket.full_at - now).count()} * bucket.rate) - bucket.amount;
  if (limit.count > bucket.rate) {
    parts -= Wide{(now - bucket.written_at).count()} * (limit.count - bucket.rate);
  }
  if (parts <= 0) return {.rate = limit.count};
  return {.parts = parts, .rate = std::max(limit.count, bucket.rate)};
}

inline Level ReadBacklog(const Limit& limit, const Bucket& bucket, Micros now) {
  const Backlog backlog = BacklogOf(limit, bucket, now);
  // At the bucket's own rate the time is known, which saves a division.
  const bool is_known = backlog.parts > 0 && backlog.rate == bucket.rate;
  return {.used = Units(limit, backlog.parts),
          .reset_after = is_known ? bucket.full_at - now : backlog.TimeToFallTo(0)};
}

// Adds the cost to the backlog `before`. Only a charge that `fits` can slow the bucket's rate.
void AddToBacklog(const Charge& charge, bool fits, const Backlog& before, Bucket& bucket,
                  Micros now);

// Returns the units given back. The bucket keeps its rate.
int64_t RefundBacklog(const Charge& charge, Bucket& bucket, const Instant& now);

}  // namespace penstock
