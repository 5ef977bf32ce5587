#include "service/algorithms/settle.h"

#include <algorithm>
#include <array>

#include "service/algorithms/arithmetic.h"

namespace penstock {
namespace {

const Arithmetic& ArithmeticOf(Algorithm algorithm) {
  static constexpr std::array kByValue = {TokenBucket,    FixedWindow, SlidingLog,
                                          SlidingCounter, LeakyBucket, Concurrency};
  return kByValue[static_cast<size_t>(algorithm)]();
}

// One charge, with everything that its steps need.
class Entry {
 public:
  Entry(const Charge& charge, Bucket& bucket, Outcome& outcome, Instant now)
      : charge_(charge),
        bucket_(bucket),
        outcome_(outcome),
        arithmetic_(ArithmeticOf(charge.limit.algorithm)),
        now_(ClockOf(charge.limit.algorithm, now)) {}

  // Does all that does not wait for the verdict.
  void Begin(int64_t pending) {
    Advance();
    outcome_ = {};
    switch (charge_.action) {
      case Action::kTakeIfAdmitted:
      case Action::kLook:
        Check(pending);
        break;
      case Action::kTakeIfItFits:
        if (Check(pending)) Take();
        break;
      case Action::kTakeUnlessInDebt:
        if (Check(pending) || !IsInDebt()) Take();
        break;
      case Action::kTakeAlways:
        Check(pending);
        Take();
        break;
      case Action::kRefund:
        arithmetic_.Refund(charge_, bucket_, now_);
        break;
      case Action::kReset:
        Empty();
        break;
      case Action::kRelease:
        outcome_.fits = ReleaseLease(charge_, bucket_);
        break;
      case Action::kRenew:
        outcome_.fits = RenewLease(charge_, bucket_, now_);
        break;
    }
    if (charge_.action != Action::kTakeIfAdmitted) Read();
  }

  void Finish(bool admitted) {
    if (charge_.action != Action::kTakeIfAdmitted) return;
    if (admitted && outcome_.fits) Take();
    Read();
  }

  void ExplainRefusal(int64_t pending) {
    if (charge_.action > Action::kLook) return;
    const Blocked blocked = arithmetic_.Check(charge_, pending, bucket_, now_);
    outcome_.blocked_from = blocked.from;
    outcome_.blocked_until = blocked.until;
  }

 private:
  void Empty() {
    const Limit& limit = charge_.limit;
    bucket_.algorithm = limit.algorithm;
    bucket_.full_at = Micros::zero();
    bucket_.amount = 0;
    bucket_.count = limit.count;
    bucket_.period = limit.period;
    if (!bucket_.marks.empty()) bucket_.marks.Clear();
  }

  void Advance() {
    const Limit& limit = charge_.limit;
    if (bucket_.algorithm != limit.algorithm || bucket_.full_at <= now_) {
      Empty();
      return;
    }
    arithmetic_.Advance(limit, bucket_, now_);
    bucket_.count = limit.count;
    bucket_.period = limit.period;
  }

  bool Check(int64_t pending) {
    outcome_.fits = !arithmetic_.Check(charge_, pending, bucket_, now_).now();
    return outcome_.fits;
  }

  void Take() {
    if (charge_.cost == 0) return;
    outcome_.delay = arithmetic_.Take(charge_, bucket_, now_);
  }

  bool IsInDebt() const { return arithmetic_.Read(charge_.limit, bucket_, now_).remaining < 0; }

  void Read() {
    const Level level = arithmetic_.Read(charge_.limit, bucket_, now_);
    outcome_.remaining = level.remaining;
    outcome_.reset_after = level.reset_after;
  }

  const Charge& charge_;
  Bucket& bucket_;
  Outcome& outcome_;
  const Arithmetic& arithmetic_;
  const Micros now_;
};

// The costs of the earlier charges on the same bucket that `counts` accepts.
template <typename Predicate>
int64_t CostsAhead(std::span<const Charge> charges, std::span<Bucket* const> buckets, size_t index,
                   Predicate counts) {
  int64_t sum = 0;
  for (size_t i = 0; i < index; ++i) {
    if (buckets[i] == buckets[index] && counts(i)) {
      sum = std::min(sum + charges[i].cost, kMaxCost);
    }
  }
  return sum;
}

}  // namespace

bool IsAdmitted(std::span<const Charge> charges, std::span<const Outcome> outcomes) {
  bool has_quota = false;
  bool a_quota_fits = false;
  for (size_t i = 0; i < charges.size(); ++i) {
    if (charges[i].vote == Vote::kVeto && !outcomes[i].fits) return false;
    if (charges[i].vote == Vote::kQuota) {
      has_quota = true;
      a_quota_fits |= outcomes[i].fits;
    }
  }
  return !has_quota || a_quota_fits;
}

bool Settle(std::span<const Charge> charges, std::span<Bucket* const> buckets, Instant now,
            std::span<Outcome> outcomes) {
  const auto entry = [&](size_t i) { return Entry(charges[i], *buckets[i], outcomes[i], now); };
  const auto awaits_verdict = [&](size_t i) {
    return charges[i].action == Action::kTakeIfAdmitted && outcomes[i].fits;
  };
  const auto takes = [&](size_t i) { return charges[i].action < Action::kLook; };

  for (size_t i = 0; i < charges.size(); ++i) {
    entry(i).Begin(CostsAhead(charges, buckets, i, awaits_verdict));
  }
  const bool admitted = IsAdmitted(charges, outcomes);
  for (size_t i = 0; i < charges.size(); ++i) entry(i).Finish(admitted);
  if (admitted) return true;

  for (size_t i = 0; i < charges.size(); ++i) {
    entry(i).ExplainRefusal(CostsAhead(charges, buckets, i, takes));
  }
  return false;
}

}  // namespace penstock
