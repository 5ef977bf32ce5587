// The balance is what the bucket holds less its backlog. With an overdraft, a
// mark is the open burst window: when it ends, and the units overdrawn in it.

#include <algorithm>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/backlog.h"

namespace penstock {
namespace {

using backlog::Parts;
using backlog::TimeToDrain;

bool IsOverdrawn(const Limit& limit, Wide used) {
  return limit.burst_window > Micros::zero() && used > Parts(limit, limit.count);
}

void UpdateWindow(const Limit& limit, Bucket& bucket, Micros now) {
  if (bucket.marks.empty()) return;
  Mark& window = bucket.marks.back();
  const Wide used = backlog::Get(bucket, now);
  if (window.at <= now || !IsOverdrawn(limit, used)) {
    bucket.marks.Clear();
    return;
  }
  // Under a lowered limit, more may be overdrawn than the window has seen.
  window.value = std::max(window.value, backlog::Units(limit, used) - limit.count);
}

class TokenBucketArithmetic final : public Arithmetic {
 public:
  void Advance(const Limit& limit, Bucket& bucket, Micros now) const override {
    backlog::MoveTo(limit, bucket, now);
    const Wide most = Parts(limit, Capacity(limit));
    if (!limit.runs_into_debt && backlog::Get(bucket, now) > most) {
      backlog::Set(limit, most, bucket, now);
    }
    UpdateWindow(limit, bucket, now);
  }

  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Micros now) const override {
    const Limit& limit = charge.limit;
    const int64_t cost = charge.cost + pending;
    const int64_t room = Capacity(limit) - cost;
    if (room < 0) return {.until = kNever};

    const Wide used = backlog::Get(bucket, now);
    if (!IsOverdrawn(limit, used)) {
      return {.until = TimeToDrain(limit, used - Parts(limit, room))};
    }
    const Micros recovery = TimeToDrain(limit, used - Parts(limit, std::min(room, limit.count)));
    if (bucket.marks.empty()) return {.until = recovery};
    const Mark window = bucket.marks.view().back();
    if (window.value > room - limit.count) return {.until = recovery};
    if (window.at - now >= recovery) return {};
    return {.from = window.at - now, .until = recovery};
  }

  Micros Take(const Charge& charge, Bucket& bucket, Micros now) const override {
    const Limit& limit = charge.limit;
    const Wide before = backlog::Get(bucket, now);
    const Wide after = before + Parts(limit, charge.cost);
    backlog::Set(limit, after, bucket, now);
    if (!bucket.marks.empty()) {
      int64_t& overdrawn = bucket.marks.back().value;
      overdrawn = std::min(overdrawn + charge.cost, kMaxUsed);
    } else if (IsOverdrawn(limit, after) && !IsOverdrawn(limit, before)) {
      bucket.marks.PushBack(
          {.at = now + limit.burst_window, .value = backlog::Units(limit, after) - limit.count});
    }
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, Micros now) const override {
    const Limit& limit = charge.limit;
    backlog::Set(limit, backlog::Get(bucket, now) - Parts(limit, charge.cost), bucket, now);
    if (!bucket.marks.empty()) bucket.marks.back().value -= charge.cost;
    UpdateWindow(limit, bucket, now);
  }

  Level Read(const Limit& limit, const Bucket& bucket, Micros now) const override {
    return {.remaining = FullBalance(limit) - backlog::Units(limit, backlog::Get(bucket, now)),
            .reset_after = std::max(bucket.full_at - now, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& TokenBucket() {
  static constexpr TokenBucketArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
