// Each mark is a held slot: when its lease ends, and its name.

#include <algorithm>
#include <chrono>

#include "service/algorithms/arithmetic.h"

namespace penstock {
namespace {

// Nobody knows when a holder will finish, so a refusal can only hint.
constexpr Micros kRetryHint = std::chrono::seconds(1);

size_t EndedBy(const Bucket& bucket, Micros time) {
  const auto slots = bucket.marks.view();
  return std::ranges::upper_bound(slots, time, {}, &Mark::at) - slots.begin();
}

void SetFullAt(Bucket& bucket) {
  bucket.full_at = bucket.marks.empty() ? Micros::zero() : bucket.marks.back().at;
}

void Hold(const Charge& charge, Bucket& bucket, Micros now) {
  const Micros end = now + charge.limit.period;
  bucket.marks.Insert(EndedBy(bucket, end), {.at = end, .value = charge.lease});
  SetFullAt(bucket);
}

class ConcurrencyArithmetic final : public Arithmetic {
 public:
  // A lowered limit takes no slot from its holder.
  void Advance(const Limit& /*limit*/, Bucket& bucket, Micros now) const override {
    bucket.marks.DropFront(EndedBy(bucket, now));
  }

  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                Micros now) const override {
    const int64_t room =
        charge.limit.count - std::min<int64_t>(charge.cost, 1) - std::min<int64_t>(pending, 1);
    if (room < 0) return {.until = kNever};
    const auto slots = bucket.marks.view();
    const int64_t excess = std::ssize(slots) - room;
    if (excess <= 0) return {};
    return {.until = std::min(slots[excess - 1].at - now, kRetryHint)};
  }

  Micros Take(const Charge& charge, Bucket& bucket, Micros now) const override {
    Hold(charge, bucket, now);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, Micros /*now*/) const override {
    ReleaseLease(charge, bucket);
  }

  Level Read(const Limit& limit, const Bucket& bucket, Micros now) const override {
    const int64_t held = std::ssize(bucket.marks.view());
    return {.remaining = std::max<int64_t>(limit.count - held, 0),
            .reset_after = std::max(bucket.full_at - now, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& Concurrency() {
  static constexpr ConcurrencyArithmetic kArithmetic;
  return kArithmetic;
}

bool ReleaseLease(const Charge& charge, Bucket& bucket) {
  const auto slots = bucket.marks.view();
  const auto slot = std::ranges::find(slots, charge.lease, &Mark::value);
  if (slot == slots.end()) return false;
  bucket.marks.Erase(slot - slots.begin());
  SetFullAt(bucket);
  return true;
}

bool RenewLease(const Charge& charge, Bucket& bucket, Micros now) {
  if (!ReleaseLease(charge, bucket)) return false;
  Hold(charge, bucket, now);
  return true;
}

}  // namespace penstock
