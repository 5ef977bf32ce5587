// The balance is what the bucket holds less its backlog. With an overdraft, a
// mark is the open burst window: when it ends, and the units overdrawn in it.

#include <algorithm>
#include <optional>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/backlog.h"

namespace penstock {
namespace {

bool IsOverdrawn(const Limit& limit, Wide used) {
  return limit.burst_window > Micros::zero() && used > Parts(limit, limit.count);
}

// Returns the burst window as `limit` sees it, if one is open.
std::optional<Mark> OpenWindow(const Limit& limit, const Bucket& bucket, Wide used, Micros now) {
  if (bucket.marks.empty() || !IsOverdrawn(limit, used)) return std::nullopt;
  const Mark window = bucket.marks.view().back();
  if (window.at <= now) return std::nullopt;
  // Under a lowered limit, more may be overdrawn than the window has seen.
  return Mark{.at = window.at, .value = std::max(window.value, Units(limit, used) - limit.count)};
}

class TokenBucketArithmetic final : public Arithmetic {
 public:
  Blocked Check(const Charge& charge, int64_t pending, const Bucket& bucket,
                const Instant& now) const override {
    const Limit& limit = charge.limit;
    const int64_t room = Capacity(limit) - charge.cost - pending;
    if (room < 0) return {.until = kNever};

    const Backlog used = BacklogOf(limit, bucket, now.steady);
    if (!IsOverdrawn(limit, used.parts)) return {.until = used.TimeToFallTo(Parts(limit, room))};
    const Micros recovery = used.TimeToFallTo(Parts(limit, std::min(room, limit.count)));
    const std::optional<Mark> window = OpenWindow(limit, bucket, used.parts, now.steady);
    if (!window || window->value > room - limit.count) return {.until = recovery};
    if (window->at - now.steady >= recovery) return {};
    return {.from = window->at - now.steady, .until = recovery};
  }

  Micros Take(const Charge& charge, bool fits, Bucket& bucket, const Instant& now) const override {
    const Limit& limit = charge.limit;
    const Backlog before = BacklogOf(limit, bucket, now.steady);
    const Wide after = before.parts + Parts(limit, charge.cost);
    std::optional<Mark> window = OpenWindow(limit, bucket, before.parts, now.steady);
    if (window) {
      window->value = std::min(window->value + charge.cost, kMaxUsed);
    } else if (IsOverdrawn(limit, after) && !IsOverdrawn(limit, before.parts)) {
      window = {.at = now.steady + limit.burst_window, .value = Units(limit, after) - limit.count};
    }
    AddToBacklog(charge, fits, before, bucket, now.steady);
    if (!bucket.marks.empty()) bucket.marks.Clear();
    if (window) bucket.marks.PushBack(*window);
    return Micros::zero();
  }

  void Refund(const Charge& charge, Bucket& bucket, const Instant& now) const override {
    const int64_t units = RefundBacklog(charge, bucket, now);
    if (bucket.marks.empty()) return;
    int64_t& overdrawn = bucket.marks.back().value;
    overdrawn = std::max<int64_t>(overdrawn - units, 0);
  }

  Level Read(const Limit& limit, const Bucket& bucket, const Instant& now) const override {
    return ReadBacklog(limit, bucket, now.steady);
  }
};

}  // namespace

const Arithmetic& TokenBucket() {
  static constexpr TokenBucketArithmetic kArithmetic;
  return kArithmetic;
}

}  // namespace penstock
