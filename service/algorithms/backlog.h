#pragma once

#include <algorithm>
#include <cstdint>

#include "service/algorithms/bucket.h"
#include "service/algorithms/limit.h"
#include "service/algorithms/wide.h"

// Use that drains evenly, as the token and leaky buckets keep it.
//
// It is counted in parts. A unit is `period` parts, and `count` parts drain each
// microsecond, so nothing is ever rounded away. The bucket holds the first
// microsecond at which it has all drained (`full_at`), and by how many parts
// that overshoots (`amount`).
namespace penstock::backlog {

inline Wide Parts(const Limit& limit, int64_t units) { return Wide{units} * limit.period.count(); }

// Rounded up.
inline int64_t Units(const Limit& limit, Wide parts) {
  return static_cast<int64_t>(DivideUp(parts, limit.period.count()));
}

// Rounded up. The limit must be above zero unless `parts` is not.
inline Micros TimeToDrain(const Limit& limit, Wide parts) {
  if (parts <= 0) return Micros::zero();
  return Micros(static_cast<int64_t>(DivideUp(parts, limit.count)));
}

inline Wide Get(const Bucket& bucket, Micros now) {
  if (bucket.full_at <= now) return 0;
  return (Wide{(bucket.full_at - now).count()} * bucket.count) - bucket.amount;
}

inline void Set(const Limit& limit, Wide parts, Bucket& bucket, Micros now) {
  const Wide most = std::min(Wide{kMaxRefill.count()} * limit.count, Parts(limit, kMaxUsed));
  parts = std::clamp<Wide>(parts, 0, most);
  const Micros span = TimeToDrain(limit, parts);
  bucket.full_at = now + span;
  bucket.amount = static_cast<int64_t>((Wide{span.count()} * limit.count) - parts);
  bucket.count = limit.count;
}

// If the rate has changed, keeps the units used, up to what `limit` holds.
inline void MoveTo(const Limit& limit, Bucket& bucket, Micros now) {
  if (bucket.count == limit.count && bucket.period == limit.period) return;
  const Wide old_unit = bucket.period.count();
  const Wide kept = std::min(Get(bucket, now), old_unit * Capacity(limit));
  // Whole units apart from the fraction, or the product would pass 128 bits.
  const Wide whole = DivideDown(kept, old_unit);
  const Wide fraction = DivideUp((kept - (whole * old_unit)) * limit.period.count(), old_unit);
  Set(limit, (whole * limit.period.count()) + fraction, bucket, now);
}

}  // namespace penstock::backlog
