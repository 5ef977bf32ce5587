#include "service/algorithms/ledger.h"

#include <algorithm>

namespace penstock::ledger {
namespace {

int64_t Total(const Bucket& bucket) {
  return bucket.marks.empty() ? bucket.amount : bucket.marks.view().back().value;
}

// Keeps the totals of a bucket that is never idle from overflowing.
void RestartTotals(Bucket& bucket) {
  Marks restarted;
  for (const Mark& mark : bucket.marks.view()) {
    restarted.PushBack({.at = mark.at, .value = mark.value - bucket.amount});
  }
  bucket.marks = std::move(restarted);
  bucket.amount = 0;
}

}  // namespace

int64_t Used(const Bucket& bucket) { return Total(bucket) - bucket.amount; }

int64_t UsedBefore(const Bucket& bucket, Micros time) {
  const auto marks = bucket.marks.view();
  // The usual answer, found without touching the middle of a long log.
  if (marks.empty() || marks.front().at >= time) return 0;
  const auto end = std::ranges::lower_bound(marks, time, {}, &Mark::at);
  return std::prev(end)->value - bucket.amount;
}

Micros TimeOfUnit(const Bucket& bucket, int64_t n) {
  const auto marks = bucket.marks.view();
  return std::ranges::lower_bound(marks, bucket.amount + n, {}, &Mark::value)->at;
}

void Record(int64_t units, Micros now, Micros join_from, Bucket& bucket) {
  if (bucket.amount > kMaxUsed) RestartTotals(bucket);
  const Mark mark = {.at = now, .value = Total(bucket) + units};
  if (!bucket.marks.empty() && bucket.marks.back().at >= join_from) {
    bucket.marks.back() = mark;
  } else {
    bucket.marks.PushBack(mark);
  }
  ForgetOldest(Used(bucket) - kMaxUsed, bucket);
}

void ForgetOldest(int64_t units, Bucket& bucket) {
  if (units <= 0) return;
  bucket.amount = std::min(bucket.amount + units, Total(bucket));
  const auto marks = bucket.marks.view();
  const auto kept = std::ranges::upper_bound(marks, bucket.amount, {}, &Mark::value);
  bucket.marks.DropFront(kept - marks.begin());
}

void ForgetNewest(int64_t units, Bucket& bucket) {
  const int64_t total = Total(bucket) - units;
  if (total <= bucket.amount) {
    bucket.marks.Clear();
    return;
  }
  for (auto marks = bucket.marks.view(); marks.size() > 1 && marks[marks.size() - 2].value >= total;
       marks = bucket.marks.view()) {
    bucket.marks.Erase(marks.size() - 1);
  }
  bucket.marks.back().value = total;
}

}  // namespace penstock::ledger
