// A ledger with a mark for each microsecond in which a call came. A call at t
// counts from t until just before t + period.

#include <algorithm>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/ledger.h"

namespace penstock {
namespace {

void SetFullAt(const Limit& limit, Bucket& bucket) {
  bucket.full_at = bucket.marks.empty() ? Micros::zero() : bucket.marks.back().at + limit.period;
}

class SlidingLogArithmetic final : public Arithmetic {
 public:
  void Advance(const Limit& limit, Bucket& bucket, Micros now) const override {
    const Micros start = now - limit.period + Micros(1);
    ledger::ForgetOldest(ledger::UsedBefore(bucket, start), bucket);
    if (!limit.runs_into_debt) {
      ledger::ForgetOldest(ledger::Used(bucket) - limit.count, bucket);
    }
    SetFullAt(limit, bucket);
  }

  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Micros now) const override {
    const int64_t room = charge.limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    const int64_t excess = ledger::Used(bucket) - room;
    if (excess <= 0) return {};
    return {.until = ledger::TimeOfUnit(bucket, excess) + charge.limit.period - now};
  }

  Micros Take(const Charge& charge, Bucket& bucket, Micros now) const override {
    ledger::Record(charge.cost, now, /*join_from=*/now, bucket);
    SetFullAt(charge.limit, bucket);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, Micros /*now*/) const override {
    ledger::ForgetNewest(charge.cost, bucket);
    SetFullAt(charge.limit, bucket);
  }

  Level Read(const Limit& limit, const Bucket& bucket, Micros now) const override {
    return {.remaining = limit.count - ledger::Used(bucket),
            .reset_after = std::max(bucket.full_at - now, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& SlidingLog() {
  static constexpr SlidingLogArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
