#include "service/algorithms/limit.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "service/algorithms/wide.h"

namespace penstock {
namespace {

absl::Status CheckRange(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(name, " must be from ", least, " to ", most));
}

absl::Status CheckSpan(std::string_view name, Micros span) {
  constexpr std::chrono::milliseconds kTick(1);
  if (span >= kTick && span <= kMaxPeriod && span % kTick == Micros::zero()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be whole milliseconds, from 1 millisecond to 366 days"));
}

absl::Status CheckOverdraft(const Limit& limit) {
  if (limit.burst_window == Micros::zero()) return absl::OkStatus();
  if (limit.count > 0 && limit.burst < limit.count) {
    return absl::InvalidArgumentError(
        absl::StrCat("burst_window needs a burst of at least the limit, ", limit.count));
  }
  return CheckSpan("burst_window", limit.burst_window);
}

absl::Status CheckRefill(const Limit& limit) {
  if (Wide{Capacity(limit)} * limit.period.count() <= Wide{kMaxRefill.count()} * limit.count) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(limit.algorithm == Algorithm::kLeakyBucket ? "queue" : "burst",
                   " is so large that it would take over ten years at this rate"));
}

}  // namespace

absl::Status Validate(const Limit& limit) {
  if (IsSlot(limit)) {
    absl::Status status = CheckRange("concurrent", limit.count, 0, kMaxConcurrent);
    status.Update(CheckSpan("lease", limit.period));
    return status;
  }
  absl::Status status = CheckRange("the limit", limit.count, 0, kMaxCount);
  status.Update(CheckSpan("the period", limit.period));
  status.Update(CheckRange("burst", limit.burst, 0, kMaxCount));
  status.Update(CheckRange("queue", limit.queue, 0, kMaxCount - 1));
  status.Update(CheckRange("slots", limit.slots, 1, kMaxSlots));
  status.Update(CheckOverdraft(limit));
  return status.ok() ? CheckRefill(limit) : status;
}

int64_t Capacity(const Limit& limit) {
  if (limit.count == 0) return 0;
  if (limit.algorithm == Algorithm::kLeakyBucket) return limit.queue + 1;
  if (limit.algorithm == Algorithm::kTokenBucket && limit.burst > 0) {
    return limit.burst;
  }
  return limit.count;
}

int64_t MostUsedWithoutDebt(const Limit& limit) {
  if (limit.algorithm != Algorithm::kLeakyBucket || limit.runs_into_debt || limit.count == 0) {
    return FullBalance(limit);
  }
  // A leaky bucket admits a call that costs more than its queue holds.
  return limit.queue + std::max(limit.count, Capacity(limit));
}

int64_t FullBalance(const Limit& limit) {
  return limit.burst_window > Micros::zero() ? limit.count : Capacity(limit);
}

}  // namespace penstock
