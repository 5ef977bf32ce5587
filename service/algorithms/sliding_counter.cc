// A ledger with a mark for each slot in which a call came.
//
// A slot need not be whole microseconds wide, so positions are counted in
// 1/slots of a microsecond, where every slot is exactly `period` wide.

#include <algorithm>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/ledger.h"
#include "service/algorithms/wide.h"

namespace penstock {
namespace {

int64_t Width(const Limit& limit) { return limit.period.count(); }

int64_t SlotAt(const Limit& limit, Micros time) {
  return time.count() * limit.slots / Width(limit);
}

// The first microsecond at or past `offset` into `slot`.
Micros TimeAt(const Limit& limit, int64_t slot, int64_t offset = 0) {
  return Micros(((slot * Width(limit)) + offset + limit.slots - 1) / limit.slots);
}

// Returns the start of the slot that is sliding out.
Micros WindowStart(const Limit& limit, Micros now) {
  return TimeAt(limit, SlotAt(limit, now) - limit.slots);
}

// Rounded up, which compares with a whole limit just as the fraction would.
int64_t Estimate(const Limit& limit, const Bucket& bucket, Micros now) {
  const int64_t next = SlotAt(limit, now) + 1;
  const int64_t before_whole_slots = ledger::TotalBefore(bucket, TimeAt(limit, next - limit.slots));
  const int64_t leaving = before_whole_slots - ledger::TotalBefore(bucket, WindowStart(limit, now));
  const int64_t overlap = (next * Width(limit)) - (now.count() * limit.slots);
  const Wide weighted = DivideUp(Wide{leaving} * overlap, Width(limit));
  return ledger::Total(bucket) - before_whole_slots + static_cast<int64_t>(weighted);
}

void SetFullAt(const Limit& limit, Bucket& bucket) {
  bucket.full_at = bucket.marks.empty()
                       ? Micros::zero()
                       : TimeAt(limit, SlotAt(limit, bucket.marks.back().at) + limit.slots + 1);
}

class SlidingCounterArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                const Instant& now) const override {
    const Limit& limit = charge.limit;
    const int64_t room = limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    const int64_t must_leave = ledger::Total(bucket) - room;
    if (must_leave <= bucket.amount) return {};

    // That much has left partway through the sliding out of this slot.
    const int64_t slot = SlotAt(limit, ledger::TimeOfTotal(bucket, must_leave));
    const int64_t before = ledger::TotalBefore(bucket, TimeAt(limit, slot));
    const int64_t within = ledger::TotalBefore(bucket, TimeAt(limit, slot + 1)) - before;
    const auto offset =
        static_cast<int64_t>(DivideUp(Wide{must_leave - before} * Width(limit), within));
    const Micros left_at = TimeAt(limit, slot + limit.slots, offset);
    return {.until = std::max(left_at - now.steady, Micros::zero())};
  }

  Micros Take(const Charge& charge, bool /*fits*/, Bucket& bucket,
              const Instant& now) const override {
    const Limit& limit = charge.limit;
    ledger::ForgetBefore(WindowStart(limit, now.steady), bucket);
    ledger::Record(charge.cost, now.steady, TimeAt(limit, SlotAt(limit, now.steady)), bucket);
    SetFullAt(limit, bucket);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const override {
    const Limit& limit = charge.limit;
    if (charge.at == Micros::zero()) {
      ledger::ForgetNewest(charge.cost, bucket);
    } else if (const Micros at = ChargedAt(charge, now); at >= WindowStart(limit, now.steady)) {
      ledger::ForgetAt(charge.cost, at, TimeAt(limit, SlotAt(limit, at) + 1), bucket);
    }
    SetFullAt(limit, bucket);
  }

  Level Read(const Limit& limit, const Bucket& bucket, const Instant& now) const override {
    return {.used = Estimate(limit, bucket, now.steady),
            .reset_after = std::max(bucket.full_at - now.steady, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& SlidingCounter() {
  static constexpr SlidingCounterArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
