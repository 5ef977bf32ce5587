#pragma once

#include <span>

#include "service/algorithms/bucket.h"
#include "service/algorithms/charge.h"
#include "service/base/time.h"

namespace penstock {

// Decides one call, and returns whether it is admitted. Pure: it takes no lock
// and reads no clock, and `now.steady` must never go back for a bucket.
//
// `buckets[i]` is the state of `charges[i]`, changed in place, and `outcomes[i]`
// receives what became of it. Charges on one bucket share a pointer and count
// one after the other. No look or refusal lowers a bucket's use or changes its rate.
bool Settle(std::span<const Charge> charges, std::span<Bucket* const> buckets, Instant now,
            std::span<Outcome> outcomes);

// The verdict that the votes of settled charges give.
bool IsAdmitted(std::span<const Charge> charges, std::span<const Outcome> outcomes);

}  // namespace penstock
