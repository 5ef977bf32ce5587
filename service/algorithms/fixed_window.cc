// `amount` is the count in the window that ends at `full_at`. A mark is the end and
// the count of a window that a step of the wall clock has left, and may return to.

#include <algorithm>

#include "service/algorithms/arithmetic.h"

namespace penstock {
namespace {

class FixedWindowArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Instant now) const override {
    const int64_t room = charge.limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    if (bucket.amount <= room) return {};
    return {.until = bucket.full_at - now.wall};
  }

  Micros Take(const Charge& charge, bool /*fits*/, Bucket& bucket, Instant now) const override {
    bucket.amount = std::min(bucket.amount + charge.cost, kMaxUsed);
    bucket.full_at = End(charge.limit, bucket, now);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, Instant /*now*/) const override {
    if (charge.at != Micros::zero() && WindowEnd(charge.limit, charge.at) != bucket.full_at) return;
    bucket.amount = std::max<int64_t>(bucket.amount - charge.cost, 0);
    if (bucket.amount == 0 && bucket.marks.empty()) bucket.full_at = Micros::zero();
  }

  Level Read(const Limit& limit, const Bucket& bucket, Instant now) const override {
    return {.used = bucket.amount, .reset_after = End(limit, bucket, now) - now.wall};
  }

 private:
  static Micros End(const Limit& limit, const Bucket& bucket, Instant now) {
    return bucket.full_at > now.wall ? bucket.full_at : WindowEnd(limit, now.wall);
  }
};

}  // namespace

const Arithmetic& FixedWindow() {
  static constexpr FixedWindowArithmetic kArithmetic;
  return kArithmetic;
}

void FollowWallClock(const Limit& limit, Bucket& bucket, Instant now) {
  const Micros end = WindowEnd(limit, now.wall);
  if (bucket.full_at == end ||
      (bucket.full_at > end && bucket.full_at <= WindowEnd(limit, now.wall + kWindowTolerance))) {
    return;
  }
  Mark left = {.at = bucket.full_at, .value = bucket.amount};
  // After a step back the count stays, and belongs to the present window.
  if (bucket.full_at < end) bucket.amount = 0;
  bucket.full_at = end;
  if (!bucket.marks.empty()) {
    const Mark earlier = bucket.marks.back();
    if (earlier.at == end) {
      bucket.amount = std::max(bucket.amount, earlier.value);
    } else if (earlier.at > ClockOf(Algorithm::kFixedWindow, now)) {
      left = earlier;
    }
    bucket.marks.Clear();
  }
  bucket.marks.PushBack(left);
}

}  // namespace penstock
