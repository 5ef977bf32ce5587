// The first mark is when the term began, and its cost. The second is when it ends, and when it
// began on the wall clock. `amount` is the limit's count, which tells a penalty from a hold.

#include "service/algorithms/term.h"

#include <algorithm>

#include "service/algorithms/arithmetic.h"

namespace penstock {
namespace {

Micros TimeLeft(const Bucket& bucket, const Instant& now) {
  const std::optional<Term> term = TermOf(bucket);
  return term ? std::max(term->ends - now.steady, Micros::zero()) : Micros::zero();
}

class TermArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& /*charge*/, int64_t /*pending*/, const Bucket& bucket,
                const Instant& now) const override {
    return {.until = TimeLeft(bucket, now)};
  }

  Micros Take(const Charge& charge, bool /*fits*/, Bucket& bucket,
              const Instant& now) const override {
    if (TimeLeft(bucket, now) > Micros::zero()) return Micros::zero();
    bucket.amount = charge.limit.count;
    bucket.marks.Clear();
    bucket.marks.PushBack({.at = now.steady, .value = charge.cost});
    bucket.marks.PushBack({.value = now.wall.count()});
    RunFromNow(charge.limit, bucket, now);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& /*now*/) const override {
    if (!IsHold(charge.limit)) return;
    bucket.marks.Clear();
    bucket.full_at = Micros::zero();
  }

  Level Read(const Limit& /*limit*/, const Bucket& bucket, const Instant& now) const override {
    return {.used = TermOf(bucket).value_or(Term()).cost, .reset_after = TimeLeft(bucket, now)};
  }

  static void RunFromNow(const Limit& limit, Bucket& bucket, const Instant& now) {
    bucket.marks.back().at = now.steady + limit.period;
    bucket.full_at = bucket.marks.back().at + limit.burst_window;
  }
};

}  // namespace

const Arithmetic& Terms() {
  static constexpr TermArithmetic kArithmetic;
  return kArithmetic;
}

bool RenewTerm(const Limit& limit, Bucket& bucket, const Instant& now) {
  if (TimeLeft(bucket, now) == Micros::zero()) return false;
  TermArithmetic::RunFromNow(limit, bucket, now);
  return true;
}

std::optional<Term> TermOf(const Bucket& bucket) {
  const auto marks = bucket.marks.view();
  if (bucket.algorithm != Algorithm::kTerm || marks.size() != 2) return std::nullopt;
  return Term{.began = marks[0].at,
              .ends = marks[1].at,
              .cost = std::min(marks[0].value, kMaxCost),
              .began_on_wall = Micros(marks[1].value)};
}

Charge DifferenceOf(const Charge& settle, const Term& hold, const Instant& now) {
  Charge difference = settle;
  difference.vote = Vote::kNone;
  difference.action = Action::kTakeAlways;
  difference.cost = std::max<int64_t>(settle.cost - hold.cost, 0);
  if (settle.cost == kKeepHeld || settle.cost >= hold.cost || hold.ends <= now.steady) {
    return difference;
  }
  difference.action = Action::kRefund;
  difference.cost = hold.cost - settle.cost;
  difference.at = settle.limit.algorithm == Algorithm::kFixedWindow
                      ? hold.began_on_wall
                      : now.wall - (now.steady - hold.began);
  return difference;
}

}  // namespace penstock
