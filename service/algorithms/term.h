#pragma once

#include <cstdint>
#include <optional>

#include "service/algorithms/bucket.h"
#include "service/algorithms/charge.h"
#include "service/algorithms/limit.h"
#include "service/base/time.h"

// A term is a bucket that keeps the cost of one charge. It runs for its limit's `period`, refuses
// other charges meanwhile, and is remembered for `burst_window` afterwards. It has two uses.
//
// A hold keeps the units that one grant took from one limit. A settlement is the hold's kRelease,
// followed by kSettle and kClear charges, which do nothing unless the hold was there. So a
// settlement applies once, however often and wherever it is made.
//
// A penalty runs for as long as a caller is shut out, and keeps that length in milliseconds.
namespace penstock {

struct Term {
  // On the steady clock.
  Micros began{};
  Micros ends{};
  int64_t cost = 0;
  Micros began_on_wall{};
};

// The cost of a kSettle charge that leaves the held units as they are.
inline constexpr int64_t kKeepHeld = -1;

constexpr Limit HoldLimit(Micros lease, Micros remembered_for) {
  return {.algorithm = Algorithm::kTerm, .period = lease, .burst_window = remembered_for};
}

constexpr Limit PenaltyLimit(Micros length, Micros remembered_for) {
  return {.algorithm = Algorithm::kTerm,
          .count = 1,
          .period = length,
          .burst = 1,
          .burst_window = remembered_for};
}

constexpr bool IsHold(const Limit& limit) {
  return limit.algorithm == Algorithm::kTerm && limit.count == 0;
}

inline bool IsHold(const Bucket& bucket) {
  return bucket.algorithm == Algorithm::kTerm && bucket.amount == 0;
}

// Whether the charge is the first of a settlement, and whether it is one of the rest.
constexpr bool LeadsSettlement(const Charge& charge) {
  return charge.action == Action::kRelease && IsHold(charge.limit);
}
constexpr bool FollowsSettlement(const Charge& charge) {
  return charge.action == Action::kSettle || charge.action == Action::kClear;
}

// Returns the cost that a term kept when `outcome` read it, or zero if there was no term.
constexpr int64_t CostKept(const Limit& limit, const Outcome& outcome) {
  return limit.count - outcome.remaining;
}

// `bucket` must not be past its `full_at`, unless it is empty.
std::optional<Term> TermOf(const Bucket& bucket);

// Returns the kTakeAlways or kRefund that replaces the units of `hold` by the cost of `settle`. Its
// cost may be zero. A hold that has run out gives nothing back.
Charge DifferenceOf(const Charge& settle, const Term& hold, const Instant& now);

}  // namespace penstock
