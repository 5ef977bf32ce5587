#pragma once

#include <bitset>
#include <chrono>
#include <cstdint>
#include <optional>

#include "service/base/time.h"

namespace penstock {

inline constexpr int kLeastStatus = 100;
inline constexpr int kMostStatus = 599;
using StatusSet = std::bitset<kMostStatus + 1>;

// Envoy cannot renew a lease, so it must outlast any request.
inline constexpr Micros kDefaultHoldLease = std::chrono::hours(1);

struct Penalty {
  Micros first{};
  double factor = 1;
  Micros most{};
};

// The keys of a rate rule that deal with how calls end: see docs/budgets.md.
struct GrantTerms {
  // Zero if the rule has no estimate of its own.
  int64_t reserve = 0;
  Micros lease = kDefaultHoldLease;
  // If it is empty, every status counts.
  StatusSet count_status;
  StatusSet clear_status;
  std::optional<Penalty> penalty;
  // Whether `clear_status` is not empty, and whether either set is not.
  bool clears = false;
  bool wants_status = false;
};

}  // namespace penstock
