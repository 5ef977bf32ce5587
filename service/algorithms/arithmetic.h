#pragma once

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
  int64_t remaining = 0;
  Micros reset_after{};
};

// One algorithm. `now` is on the clock that ClockOf names. Advance comes first;
// the other methods take a bucket that it has brought to the same `now`.
class Arithmetic {
 public:
  // Lets time pass, and moves the bucket from the count and period that it
  // records to `limit`. The caller then records the new ones.
  virtual void Advance(const Limit& limit, Bucket& bucket, Micros now) const = 0;

  // As if `pending` more units had been taken first.
  virtual Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                        Micros now) const = 0;

  // Takes a cost above zero, whether or not it fits. Returns the call's delay.
  virtual Micros Take(const Charge& charge, Bucket& bucket, Micros now) const = 0;

  virtual void Refund(const Charge& charge, Bucket& bucket, Micros now) const = 0;

  virtual Level Read(const Limit& limit, const Bucket& bucket, Micros now) const = 0;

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

// Frees the slot that `charge` names, or starts its term anew. False if the
// advanced concurrency bucket does not hold it.
bool ReleaseLease(const Charge& charge, Bucket& bucket);
bool RenewLease(const Charge& charge, Bucket& bucket, Micros now);

}  // namespace penstock
