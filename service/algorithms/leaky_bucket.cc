// The backlog is the work ahead of a new call, which leaves when that has
// drained. A call's own cost delays only those behind it.

#include <algorithm>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/backlog.h"

namespace penstock {
namespace {

class LeakyBucketArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                const Instant& now) const override {
    const Limit& limit = charge.limit;
    if (charge.cost > std::max(limit.count, Capacity(limit))) return {.until = kNever};
    const Backlog ahead = BacklogOf(limit, bucket, now.steady);
    const Wide longest_line =
        charge.cost == 0
            ? Parts(limit, Capacity(limit))
            : std::min(Parts(limit, limit.queue), Wide{charge.max_delay.count()} * ahead.rate);
    const Wide room = longest_line - Parts(limit, pending);
    if (room < 0) return {.until = kNever};
    return {.until = ahead.TimeToFallTo(room)};
  }

  Micros Take(const Charge& charge, bool fits, Bucket& bucket, const Instant& now) const override {
    const Backlog ahead = BacklogOf(charge.limit, bucket, now.steady);
    AddToBacklog(charge, fits, ahead, bucket, now.steady);
    return ahead.TimeToFallTo(0);
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const override {
    RefundBacklog(charge, bucket, now);
  }

  Level Read(const Limit& limit, const Bucket& bucket, const Instant& now) const override {
    return ReadBacklog(limit, bucket, now.steady);
  }
};

}  // namespace

const Arithmetic& LeakyBucket() {
  static constexpr LeakyBucketArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
