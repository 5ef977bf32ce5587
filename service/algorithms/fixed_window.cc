// `amount` is the count in the window that ends at `full_at`.

#include <algorithm>
#include <chrono>

#include "service/algorithms/arithmetic.h"

namespace penstock {
namespace {

Micros WindowEnd(const Limit& limit, Micros now) {
  namespace chrono = std::chrono;
  if (limit.calendar == Calendar::kNone) {
    return now - now % limit.period + limit.period;
  }
  const chrono::sys_days today(chrono::floor<chrono::days>(now));
  const chrono::year_month_day date(today);
  chrono::sys_days end;
  if (limit.calendar == Calendar::kWeek) {
    end = today - (chrono::weekday(today) - chrono::Monday) + chrono::weeks(1);
  } else if (limit.calendar == Calendar::kMonth) {
    end = date.year() / date.month() / 1 + chrono::months(1);
  } else {
    end = (date.year() + chrono::years(1)) / chrono::January / 1;
  }
  return end.time_since_epoch();
}

void SetCount(const Limit& limit, int64_t count, Bucket& bucket, Micros now) {
  bucket.amount = std::clamp<int64_t>(count, 0, kMaxUsed);
  bucket.full_at = bucket.amount > 0 ? WindowEnd(limit, now) : Micros::zero();
}

class FixedWindowArithmetic final : public Arithmetic {
 public:
  // After a change of period or a step back of the clock, the count stays and
  // belongs to the window that holds `now`.
  void Advance(const Limit& limit, Bucket& bucket, Micros now) const override {
    const int64_t most = limit.runs_into_debt ? kMaxUsed : limit.count;
    SetCount(limit, std::min(bucket.amount, most), bucket, now);
  }

  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Micros now) const override {
    const int64_t room = charge.limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    if (bucket.amount <= room) return {};
    return {.until = bucket.full_at - now};
  }

  Micros Take(const Charge& charge, Bucket& bucket, Micros now) const override {
    SetCount(charge.limit, bucket.amount + charge.cost, bucket, now);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, Micros now) const override {
    SetCount(charge.limit, bucket.amount - charge.cost, bucket, now);
  }

  Level Read(const Limit& limit, const Bucket& bucket, Micros now) const override {
    return {.remaining = limit.count - bucket.amount, .reset_after = WindowEnd(limit, now) - now};
  }
};

}  // namespace

const Arithmetic& FixedWindow() {
  static constexpr FixedWindowArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
