#pragma once

#include "service/algorithms/bucket.h"
#include "service/base/time.h"

// Joins two states of one bucket, for which no limit is needed. Both have the same algorithm unless
// one is fresh.
namespace penstock {

// Adds what `more` still counts to `bucket`, each unit at its own time.
void AddUse(const Bucket& more, Bucket& bucket, Instant now);

// Returns whether `a` has use that `b` lacks. Each comes with the present time on its own clock,
// and differences that a slow reply could explain are overlooked.
bool HoldsMore(const Bucket& a, Instant a_now, const Bucket& b, Instant b_now);

}  // namespace penstock
