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

Micros WindowStart(const Limit& limit, const Instant& now) {
  return now.steady - limit.period + Micros(1);
}

class SlidingLogArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                const Instant& now) const override {
    const int64_t room = charge.limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    const int64_t must_leave = ledger::Total(bucket) - room;
    if (must_leave <= bucket.amount) return {};
    const Micros leaves_at = ledger::TimeOfTotal(bucket, must_leave) + charge.limit.period;
    return {.until = std::max(leaves_at - now.steady, Micros::zero())};
  }

  Micros Take(const Charge& charge, bool /*fits*/, Bucket& bucket,
              const Instant& now) const override {
    ledger::ForgetBefore(WindowStart(charge.limit, now), bucket);
    ledger::Record(charge.cost, now.steady, /*join_from=*/now.steady, bucket);
    SetFullAt(charge.limit, bucket);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const override {
    if (charge.at == Micros::zero()) {
      ledger::ForgetNewest(charge.cost, bucket);
    } else if (const Micros at = ChargedAt(charge, now); at >= WindowStart(charge.limit, now)) {
      ledger::ForgetAt(charge.cost, at, /*joined_until=*/at, bucket);
    }
    SetFullAt(charge.limit, bucket);
  }

  Level Read(const Limit& limit, const Bucket& bucket, const Instant& now) const override {
    return {.used = ledger::Total(bucket) - ledger::TotalBefore(bucket, WindowStart(limit, now)),
            .reset_after = std::max(bucket.full_at - now.steady, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& SlidingLog() {
  static constexpr SlidingLogArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
