#pragma once

#include <array>
#include <cstdint>

#include "service/algorithms/bucket.h"
#include "service/algorithms/charge.h"
#include "service/algorithms/limit.h"
#include "service/algorithms/settle.h"
#include "service/base/time.h"

namespace penstock {

// One fresh bucket under the real arithmetic. Times count from the start of one of its windows,
// which is also a Monday, a 1 January and a leap year if it follows the calendar. They never go
// back.
class SampleBucket {
 public:
  explicit SampleBucket(const Limit& limit) : limit_(limit) {
    constexpr Micros kYear2024 = std::chrono::seconds(1'704'067'200);
    origin_ = limit.calendar == Calendar::kNone ? kYear2024 - kYear2024 % limit.period : kYear2024;
  }

  Outcome Take(Micros at, int64_t cost = 1) {
    const Charge charge = {.limit = limit_, .cost = cost};
    Outcome outcome;
    Settle({&charge, 1}, std::array{&bucket_}, {.steady = origin_ + at, .wall = origin_ + at},
           {&outcome, 1});
    return outcome;
  }

  Outcome Look(Micros at) { return Take(at, 0); }

 private:
  Limit limit_;
  Micros origin_{};
  Bucket bucket_;
};

}  // namespace penstock
