#include "service/algorithms/merge.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "service/algorithms/arithmetic.h"
#include "service/algorithms/ledger.h"
#include "service/algorithms/wide.h"

namespace penstock {
namespace {

Wide PartsOf(const Bucket& bucket, Micros now) {
  return (Wide{(bucket.full_at - now).count()} * bucket.rate) - bucket.amount;
}

// Unlike IsFresh, this does not wait for a step of the wall clock to be believed.
bool HasEnded(const Bucket& bucket, Instant now) {
  return bucket.full_at <= (bucket.algorithm == Algorithm::kFixedWindow ? now.wall : now.steady);
}

void AddBacklog(const Bucket& more, Bucket& bucket, Micros now) {
  const Wide parts =
      std::min(PartsOf(bucket, now) + PartsOf(more, now), Wide{kMaxRefill.count()} * bucket.rate);
  const Wide span = DivideUp(parts, bucket.rate);
  bucket.full_at = now + Micros(static_cast<int64_t>(span));
  bucket.amount = static_cast<int64_t>((span * bucket.rate) - parts);
}

// Returns the marks with each value as the units of that mark alone, if the bucket is a ledger.
std::vector<Mark> SeparateMarks(const Bucket& bucket) {
  std::vector<Mark> marks(bucket.marks.view().begin(), bucket.marks.view().end());
  if (!HasLedger(bucket.algorithm)) return marks;
  int64_t before = bucket.amount;
  for (Mark& mark : marks) mark.value -= std::exchange(before, mark.value);
  return marks;
}

void AddMarks(const Bucket& more, Bucket& bucket) {
  std::vector<Mark> merged;
  std::ranges::merge(SeparateMarks(bucket), SeparateMarks(more), std::back_inserter(merged), {},
                     &Mark::at, &Mark::at);
  bucket.marks.Clear();
  for (Mark mark : merged) {
    if (HasLedger(bucket.algorithm)) mark.value += ledger::Total(bucket);
    bucket.marks.PushBack(mark);
  }
  bucket.full_at = std::max(bucket.full_at, more.full_at);
}

}  // namespace

void AddUse(const Bucket& more, Bucket& bucket, Instant now) {
  if (HasEnded(more, now)) return;
  if (HasEnded(bucket, now) || bucket.algorithm != more.algorithm) {
    bucket = more;
  } else if (Drains(bucket.algorithm)) {
    AddBacklog(more, bucket, now.steady);
  } else if (bucket.algorithm == Algorithm::kTerm) {
    if (more.full_at > bucket.full_at) bucket = more;
  } else if (bucket.algorithm != Algorithm::kFixedWindow) {
    AddMarks(more, bucket);
  } else if (bucket.full_at == more.full_at) {
    bucket.amount = std::min(bucket.amount + more.amount, kMaxUsed);
  }
  // When each unit came is no longer known.
  if (Drains(bucket.algorithm)) bucket.busy_ms = kLongestBusyMs;
  bucket.written_at = now.steady;
}

bool HoldsMore(const Bucket& a, Instant a_now, const Bucket& b, Instant b_now) {
  a_now.steady += kRoundTripTolerance;
  if (HasEnded(a, a_now)) return false;
  if (HasEnded(b, b_now) || a.algorithm != b.algorithm) return true;
  if (Drains(a.algorithm)) return PartsOf(a, a_now.steady) > PartsOf(b, b_now.steady);
  if (a.algorithm == Algorithm::kTerm) return a.full_at - a_now.steady > b.full_at - b_now.steady;
  // Running totals only grow, until a refund or until the bucket is fresh.
  if (HasLedger(a.algorithm)) return ledger::Total(a) > ledger::Total(b);
  if (a.algorithm == Algorithm::kFixedWindow) return a.full_at == b.full_at && a.amount > b.amount;
  return a.marks.view().size() > b.marks.view().size();
}

}  // namespace penstock
