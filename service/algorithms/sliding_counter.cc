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

// The units in the slot that is sliding out, and how much of its width is left.
struct Leaving {
  int64_t units;
  int64_t overlap;
};

Leaving LeavingSlot(const Limit& limit, const Bucket& bucket, Micros now) {
  const int64_t next = SlotAt(limit, now) + 1;
  return {.units = ledger::UsedBefore(bucket, TimeAt(limit, next - limit.slots)),
          .overlap = (next * Width(limit)) - (now.count() * limit.slots)};
}

// Rounded up, which compares with a whole limit just as the fraction would.
int64_t Estimate(const Limit& limit, const Bucket& bucket, Micros now) {
  const Leaving leaving = LeavingSlot(limit, bucket, now);
  const Wide weighted = DivideUp(Wide{leaving.units} * leaving.overlap, Width(limit));
  return ledger::Used(bucket) - leaving.units + static_cast<int64_t>(weighted);
}

void CutToLimit(const Limit& limit, Bucket& bucket, Micros now) {
  const int64_t used = ledger::Used(bucket);
  if (used <= limit.count) return;
  const Leaving leaving = LeavingSlot(limit, bucket, now);
  const int64_t room = limit.count - (used - leaving.units);
  const Wide room_when_weighted =
      room <= 0 ? room : DivideDown(Wide{room} * Width(limit), leaving.overlap);
  if (leaving.units <= room_when_weighted) return;
  ledger::ForgetOldest(leaving.units - static_cast<int64_t>(room_when_weighted), bucket);
}

void SetFullAt(const Limit& limit, Bucket& bucket) {
  bucket.full_at = bucket.marks.empty()
                       ? Micros::zero()
                       : TimeAt(limit, SlotAt(limit, bucket.marks.back().at) + limit.slots + 1);
}

class SlidingCounterArithmetic final : public Arithmetic {
 public:
  void Advance(const Limit& limit, Bucket& bucket, Micros now) const override {
    const Micros start = TimeAt(limit, SlotAt(limit, now) - limit.slots);
    ledger::ForgetOldest(ledger::UsedBefore(bucket, start), bucket);
    if (!limit.runs_into_debt) CutToLimit(limit, bucket, now);
    SetFullAt(limit, bucket);
  }

  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Micros now) const override {
    const Limit& limit = charge.limit;
    const int64_t room = limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    const int64_t excess = ledger::Used(bucket) - room;
    if (excess <= 0) return {};

    // The excess is gone partway through the sliding out of this slot.
    const int64_t slot = SlotAt(limit, ledger::TimeOfUnit(bucket, excess));
    const int64_t before = ledger::UsedBefore(bucket, TimeAt(limit, slot));
    const int64_t within = ledger::UsedBefore(bucket, TimeAt(limit, slot + 1)) - before;
    const auto offset =
        static_cast<int64_t>(DivideUp(Wide{excess - before} * Width(limit), within));
    return {.until = std::max(TimeAt(limit, slot + limit.slots, offset) - now, Micros::zero())};
  }

  Micros Take(const Charge& charge, Bucket& bucket, Micros now) const override {
    const Limit& limit = charge.limit;
    ledger::Record(charge.cost, now, TimeAt(limit, SlotAt(limit, now)), bucket);
    SetFullAt(limit, bucket);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, Micros /*now*/) const override {
    ledger::ForgetNewest(charge.cost, bucket);
    SetFullAt(charge.limit, bucket);
  }

  Level Read(const Limit& limit, const Bucket& bucket, Micros now) const override {
    return {.remaining = limit.count - Estimate(limit, bucket, now),
            .reset_after = std::max(bucket.full_at - now, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& SlidingCounter() {
  static constexpr SlidingCounterArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
