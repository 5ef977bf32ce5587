#include "service/algorithms/backlog.h"

#include <algorithm>
#include <chrono>

namespace penstock {
namespace {

using std::chrono::milliseconds;

void Store(const Limit& limit, Backlog backlog, Bucket& bucket, Micros now) {
  const Wide most = std::min(Wide{kMaxRefill.count()} * backlog.rate, Parts(limit, kMaxUsed));
  backlog.parts = std::clamp<Wide>(backlog.parts, 0, most);
  const Micros span = backlog.TimeToFallTo(0);
  bucket.full_at = now + span;
  bucket.amount = static_cast<int64_t>((Wide{span.count()} * backlog.rate) - backlog.parts);
  bucket.rate = backlog.rate;
}

// A charge is no longer counted if the bucket has been empty since, or as far as
// everything that the bucket can have held with it has drained.
int64_t StillCounted(const Charge& refund, const Backlog& backlog, const Bucket& bucket,
                     const Instant& now) {
  if (refund.at == Micros::zero()) return refund.cost;
  const Micros latest = std::min(ChargedAt(refund, now) + kRoundTripTolerance, now.steady);
  if (bucket.busy_ms < kLongestBusyMs &&
      latest < bucket.written_at - milliseconds(bucket.busy_ms)) {
    return 0;
  }
  const Limit& limit = refund.limit;
  const Wide held = std::max({Capacity(limit), refund.cost, Units(limit, backlog.parts)});
  const Wide drained =
      DivideDown(Wide{(now.steady - latest).count()} * backlog.rate, limit.period.count());
  return static_cast<int64_t>(std::clamp<Wide>(held - drained, 0, refund.cost));
}

}  // namespace

void AddToBacklog(const Charge& charge, bool fits, const Backlog& before, Bucket& bucket,
                  Micros now) {
  // Ticks are counted, so that no rounding adds up.
  const int64_t ticks = (now / milliseconds(1)) - (bucket.written_at / milliseconds(1));
  bucket.busy_ms =
      before.parts > 0
          ? static_cast<int32_t>(std::min<int64_t>(bucket.busy_ms + ticks, kLongestBusyMs))
          : 0;
  const Limit& limit = charge.limit;
  const int64_t rate = fits ? limit.count : std::max<int64_t>(before.rate, 1);
  Store(limit, {.parts = before.parts + Parts(limit, charge.cost), .rate = rate}, bucket, now);
}

int64_t RefundBacklog(const Charge& charge, Bucket& bucket, const Instant& now) {
  Limit own_rate = charge.limit;
  own_rate.count = bucket.rate;
  Backlog backlog = BacklogOf(own_rate, bucket, now.steady);
  if (backlog.parts == 0) return 0;
  const int64_t units = StillCounted(charge, backlog, bucket, now);
  backlog.parts -= Parts(own_rate, units);
  Store(own_rate, backlog, bucket, now.steady);
  return units;
}

}  // namespace penstock
