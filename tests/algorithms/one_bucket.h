#pragma once

#include <array>
#include <chrono>

#include "service/algorithms/settle.h"
#include "service/base/clock.h"

namespace penstock {

// One bucket under one limit, on a clock that starts with a UTC day.
class OneBucket {
 public:
  explicit OneBucket(const Limit& initial) : limit(initial) {}

  Outcome Do(Action action, int64_t cost, int64_t lease = 0, Micros at = {}) {
    const Charge charge = {.limit = limit,
                           .cost = cost,
                           .lease = lease,
                           .max_delay = max_delay,
                           .at = at,
                           .action = action};
    Outcome outcome;
    const std::array<Bucket*, 1> buckets = {&bucket};
    Settle({&charge, 1}, buckets, now, {&outcome, 1});
    return outcome;
  }

  Outcome Call(int64_t cost = 1) { return Do(Action::kTakeIfAdmitted, cost); }
  Outcome Look(int64_t cost = 1) { return Do(Action::kLook, cost); }
  Outcome Refund(int64_t cost, Micros at) { return Do(Action::kRefund, cost, /*lease=*/0, at); }

  // How many of `count` calls pass.
  int Calls(int count) {
    int passed = 0;
    for (int i = 0; i < count; ++i) passed += Call().fits ? 1 : 0;
    return passed;
  }

  OneBucket& At(Micros since_start) {
    now.steady = now.wall = ManualClock::kDefaultStart + since_start;
    return *this;
  }

  OneBucket& After(Micros span) {
    now.steady += span;
    now.wall += span;
    return *this;
  }

  Limit limit;
  Micros max_delay = kNever;
  Bucket bucket;
  Instant now = ManualClock().Now();
};

}  // namespace penstock
