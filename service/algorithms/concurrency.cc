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

std::span<const Mark> Held(const Bucket& bucket, const Instant& now) {
  return bucket.marks.view().subspan(EndedBy(bucket, now.steady));
}

void SetFullAt(Bucket& bucket) {
  bucket.full_at = bucket.marks.empty() ? Micros::zero() : bucket.marks.back().at;
}

class ConcurrencyArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                const Instant& now) const override {
    const int64_t room =
        charge.limit.count - std::min<int64_t>(charge.cost, 1) - std::min<int64_t>(pending, 1);
    if (room < 0) return {.until = kNever};
    const auto slots = Held(bucket, now);
    const int64_t excess = std::ssize(slots) - room;
    if (excess <= 0) return {};
    return {.until = std::min(slots[excess - 1].at - now.steady, kRetryHint)};
  }

  Micros Take(const Charge& charge, bool /*fits*/, Bucket& bucket,
              const Instant& now) const override {
    const Micros end = now.steady + charge.limit.period;
    bucket.marks.DropFront(EndedBy(bucket, now.steady));
    bucket.marks.Insert(EndedBy(bucket, end), {.at = end, .value = charge.lease});
    SetFullAt(bucket);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const override {
    ReleaseLease(charge, bucket, now);
  }

  Level Read(const Limit& /*limit*/, const Bucket& bucket, const Instant& now) const override {
    return {.used = std::ssize(Held(bucket, now)),
            .reset_after = std::max(bucket.full_at - now.steady, Micros::zero())};
  }
};

}  // namespace

const Arithmetic& Concurrency() {
  static constexpr ConcurrencyArithmetic kArithmetic;
  return kArithmetic;
}

bool ReleaseLease(const Charge& charge, Bucket& bucket, const Instant& now) {
  bucket.marks.DropFront(EndedBy(bucket, now.steady));
  const auto slots = bucket.marks.view();
  const auto slot = std::ranges::find(slots, charge.lease, &Mark::value);
  if (slot == slots.end()) return false;
  bucket.marks.Erase(slot - slots.begin());
  SetFullAt(bucket);
  return true;
}

}  // namespace penstock
