// The backlog is the work ahead of a new call, which leaves when that has
// drained. A call's own cost delays only those behind it.

#include <algorithm>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/backlog.h"

namespace penstock {
namespace {

using backlog::Parts;
using backlog::TimeToDrain;

class LeakyBucketArithmetic final : public Arithmetic {
 public:
  void Advance(const Limit& limit, Bucket& bucket, Micros now) const override {
    backlog::MoveTo(limit, bucket, now);
  }

  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Micros now) const override {
    const Limit& limit = charge.limit;
    if (charge.cost > std::max(limit.count, Capacity(limit))) {
      return {.until = kNever};
    }
    const Wide longest_line =
        charge.cost == 0
            ? Parts(limit, Capacity(limit))
            : std::min(Parts(limit, limit.queue), Wide{charge.max_delay.count()} * limit.count);
    const Wide room = longest_line - Parts(limit, pending);
    if (room < 0) return {.until = kNever};
    return {.until = TimeToDrain(limit, backlog::Get(bucket, now) - room)};
  }

  Micros Take(const Charge& charge, Bucket& bucket, Micros now) const override {
    const Limit& limit = charge.limit;
    const Wide ahead = backlog::Get(bucket, now);
    backlog::Set(limit, ahead + Parts(limit, charge.cost), bucket, now);
    return TimeToDrain(limit, ahead);
  }

  void Refund(const Charge& charge, Bucket& bucket, Micros now) const override {
    const Limit& limit = charge.limit;
    backlog::Set(limit, backlog::Get(bucket, now) - Parts(limit, charge.cost), bucket, now);
  }

  Level Read(const Limit& limit, const Bucket& bucket, Micros now) const override {
    const int64_t places = Capacity(limit) - backlog::Units(limit, backlog::Get(bucket, now));
    return {.remaining = limit.runs_into_debt ? places : std::max<int64_t>(places, 0),
            .reset_after = std::max(bucket.full_at - now, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& LeakyBucket() {
  static constexpr LeakyBucketArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
