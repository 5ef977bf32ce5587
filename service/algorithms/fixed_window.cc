// `amount` is the count in the window that ends at `full_at`. A mark is the end and the count of
// the window that the bucket has left: by a step of the wall clock, which may be put back, or by a
// change of schedule.
//
// A window that began under another schedule runs to its end. That lies inside a window of the
// present schedule, whose rest is a short window and holds only its share of the limit. Until a
// call takes from the short window, the bucket is fresh and keeps the old end in `full_at`, so a
// look under yet another schedule opens none.

#include <algorithm>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/wide.h"
#include "service/algorithms/window.h"

namespace penstock {
namespace {

// Returns the length of the bucket's window if that is a short one, and otherwise zero.
Micros ShortLength(const Bucket& bucket, const Window& present, Micros wall) {
  Micros length = present.end - bucket.full_at;
  if (bucket.full_at > wall) {
    length = bucket.marks.empty() ? Micros::zero() : bucket.full_at - bucket.marks.view().back().at;
  }
  return length > Micros::zero() && length < present.end - present.start ? length : Micros::zero();
}

// Counts what a short window lacks of the limit as used. Its share is rounded down.
int64_t Used(const Limit& limit, const Bucket& bucket, Micros wall) {
  if (bucket.full_at == Micros::zero() || (bucket.full_at > wall && bucket.marks.empty())) {
    return bucket.amount;
  }
  const Window present = WindowAt(limit, wall);
  const Micros length = ShortLength(bucket, present, wall);
  if (length == Micros::zero()) return bucket.amount;
  const Wide share = Wide{limit.count} * length.count() / (present.end - present.start).count();
  return bucket.amount + limit.count - static_cast<int64_t>(share);
}

Micros End(const Limit& limit, const Bucket& bucket, Micros wall) {
  return bucket.full_at > wall ? bucket.full_at : WindowEnd(limit, wall);
}

class FixedWindowArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                const Instant& now) const override {
    const int64_t room = charge.limit.count - charge.cost - pending;
    if (room < 0) return {.until = kNever};
    if (Used(charge.limit, bucket, now.wall) <= room) return {};
    return {.until = WaitForRoom(charge.limit, room, bucket, now.wall)};
  }

  Micros Take(const Charge& charge, bool /*fits*/, Bucket& bucket,
              const Instant& now) const override {
    bucket.amount = std::min(bucket.amount + charge.cost, kMaxUsed);
    if (bucket.full_at > now.wall) return Micros::zero();
    if (bucket.full_at != Micros::zero()) bucket.marks.PushBack({.at = bucket.full_at});
    bucket.full_at = WindowEnd(charge.limit, now.wall);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const override {
    if (!IsInWindow(charge.limit, bucket, charge.at, now)) return;
    bucket.amount = std::max<int64_t>(bucket.amount - charge.cost, 0);
    if (bucket.amount == 0 && bucket.marks.empty()) bucket.full_at = Micros::zero();
  }

  Level Read(const Limit& limit, const Bucket& bucket, const Instant& now) const override {
    return {.used = Used(limit, bucket, now.wall),
            .reset_after = End(limit, bucket, now.wall) - now.wall};
  }

 private:
  // The short window that follows the one in force may be too small for the call.
  static Micros WaitForRoom(const Limit& limit, int64_t room, const Bucket& bucket, Micros wall) {
    const Micros end = End(limit, bucket, wall);
    if (!TakesSchedule(limit) || end == WindowEnd(limit, wall)) return end - wall;
    return (Used(limit, {.full_at = end}, end) <= room ? end : WindowEnd(limit, end)) - wall;
  }
};

}  // namespace

const Arithmetic& FixedWindow() {
  static constexpr FixedWindowArithmetic kArithmetic;
  return kArithmetic;
}

bool IsInWindow(const Limit& limit, const Bucket& bucket, Micros at, const Instant& now) {
  if (bucket.full_at <= now.wall || at >= bucket.full_at) return false;
  if (at == Micros::zero()) return true;
  const Window present = WindowAt(limit, now.wall);
  Micros length = ShortLength(bucket, present, now.wall);
  if (length == Micros::zero()) {
    const Micros own = present.end - present.start;
    const Micros next = present.next_end - present.end;
    // A window of another schedule is as long as one of the two that it overlaps.
    length = std::max(own, next);
    if (bucket.full_at == present.end) length = own;
    if (bucket.full_at == present.next_end) length = next;
  }
  return at >= bucket.full_at - length;
}

void AdvanceWindow(const Limit& limit, Bucket& bucket, const Instant& now) {
  bucket.kept_days = std::max(bucket.kept_days, KeptDays(limit));
  if (IsFresh(bucket, now)) return;
  const Window present = WindowAt(limit, now.wall);
  if (bucket.full_at == present.end && bucket.marks.empty()) return;
  const EndsInForce in_force = EndsInForceAt(limit, present, now.wall);
  const Mark earlier = bucket.marks.empty() ? Mark() : bucket.marks.back();

  Micros end = present.end;
  if (earlier.value > 0 && earlier.at > now.wall + kWindowTolerance &&
      earlier.at < bucket.full_at && in_force.Has(earlier.at)) {
    end = earlier.at;
  } else if (bucket.full_at > now.wall && in_force.Has(bucket.full_at)) {
    return;
  }
  // The wall clock has stepped. After a step back the count stays, and belongs to the present
  // window.
  Mark left = {.at = bucket.full_at, .value = bucket.amount};
  if (bucket.full_at < end) bucket.amount = 0;
  bucket.full_at = end;
  if (earlier.at == end) {
    bucket.amount = std::max(bucket.amount, earlier.value);
  } else if (earlier.at > ClockOf(Algorithm::kFixedWindow, now)) {
    left = earlier;
  }
  bucket.marks.Clear();
  bucket.marks.PushBack(left);
}

}  // namespace penstock
