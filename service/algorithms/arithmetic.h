#pragma once

#include <algorithm>
#include <cstdint>

#include "service/algorithms/bucket.h"
#include "service/algorithms/charge.h"
#include "service/algorithms/limit.h"
#include "service/base/time.h"

namespace penstock {

// When, counted from now, a charge would not fit: from `from` until just before
// `until`.
struct Blocked {
  Micros from{};
  Micros until{};

  bool now() const { return from == Micros::zero() && until > from; }
};

struct Level {
  // Whole units, rounded up.
  int64_t used = 0;
  Micros reset_after{};
};

// Times that pass between an instance's clock and the store's may be off by a round trip.
inline constexpr Micros kRoundTripTolerance = std::chrono::milliseconds(250);

// Returns the steady time of the charge that `refund` undoes.
inline Micros ChargedAt(const Charge& refund, const Instant& now) {
  return now.steady - std::max(now.wall - refund.at, Micros::zero());
}

// One algorithm. It takes the time by reference, which is measurably faster. A bucket is of that
// algorithm and of the limit's period, but may have been charged under limits of any size.
class Arithmetic {
 public:
  // Answers as if `pending` more units had been taken first.
  virtual Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                        const Instant& now) const = 0;

  // Takes a cost above zero, whether or not it `fits`. Returns the call's delay.
  virtual Micros Take(const Charge& charge, bool fits, Bucket& bucket,
                      const Instant& now) const = 0;

  virtual void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const = 0;

  virtual Level Read(const Limit& limit, const Bucket& bucket, const Instant& now) const = 0;

 protected:
  ~Arithmetic() = default;
};

// Each is defined in the file of its name.
const Arithmetic& TokenBucket();
const Arithmetic& FixedWindow();
const Arithmetic& SlidingLog();
const Arithmetic& SlidingCounter();
const Arithmetic& LeakyBucket();
const Arithmetic& Concurrency();
const Arithmetic& Terms();

// Lets a term run for another period. Returns false if it has run out.
bool RenewTerm(const Limit& limit, Bucket& bucket, const Instant& now);

// Frees the slot that `charge` names. Returns false if the bucket does not hold it.
bool ReleaseLease(const Charge& charge, Bucket& bucket, const Instant& now);

// Sets how long a fixed window is kept, and moves it to the present one if the wall clock has
// stepped.
void AdvanceWindow(const Limit& limit, Bucket& bucket, const Instant& now);

// Whether a fixed window counts the use of wall time `at`, where zero means the newest.
bool IsInWindow(const Limit& limit, const Bucket& bucket, Micros at, const Instant& now);

}  // namespace penstock
