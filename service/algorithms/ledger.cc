#include "service/algorithms/ledger.h"

#include <algorithm>
#include <utility>

#include "service/algorithms/arithmetic.h"

namespace penstock::ledger {
namespace {

size_t CountBefore(const Bucket& bucket, Micros time) {
  const auto marks = bucket.marks.view();
  // The usual answer, found without touching the middle of a long log.
  if (marks.empty() || marks.front().at >= time) return 0;
  return std::ranges::lower_bound(marks, time, {}, &Mark::at) - marks.begin();
}

int64_t TotalOfFirst(const Bucket& bucket, size_t count) {
  return count == 0 ? bucket.amount : bucket.marks.view()[count - 1].value;
}

void SubtractFrom(size_t index, int64_t units, Bucket& bucket) {
  for (; index < bucket.marks.view().size(); ++index) bucket.marks[index].value -= units;
}

}  // namespace

int64_t TotalBefore(const Bucket& bucket, Micros time) {
  return TotalOfFirst(bucket, CountBefore(bucket, time));
}

Micros TimeOfTotal(const Bucket& bucket, int64_t total) {
  const auto marks = bucket.marks.view();
  return std::ranges::lower_bound(marks, total, {}, &Mark::value)->at;
}

void Record(int64_t units, Micros now, Micros join_from, Bucket& bucket) {
  // Keeps the totals of a bucket that is never idle from overflowing.
  if (bucket.amount > kMaxUsed) SubtractFrom(0, std::exchange(bucket.amount, 0), bucket);
  const Mark mark = {.at = now, .value = std::min(Total(bucket) + units, bucket.amount + kMaxUsed)};
  if (!bucket.marks.empty() &&
      (bucket.marks.back().at >= join_from || mark.value == Total(bucket))) {
    bucket.marks.back() = mark;
  } else {
    bucket.marks.PushBack(mark);
  }
}

void ForgetBefore(Micros time, Bucket& bucket) {
  const size_t count = CountBefore(bucket, time);
  if (count == 0) return;
  bucket.amount = TotalOfFirst(bucket, count);
  bucket.marks.DropFront(count);
}

void ForgetAt(int64_t units, Micros time, Micros joined_until, Bucket& bucket) {
  const auto marks = bucket.marks.view();
  size_t index = CountBefore(bucket, time);
  const Micros to_next = index < marks.size() ? marks[index].at - time : kNever;
  if (to_next >= joined_until - time) {
    const Micros to_previous = index > 0 ? time - marks[index - 1].at : kNever;
    if (std::min(to_previous, to_next) > kRoundTripTolerance) return;
    if (to_previous < to_next) --index;
  }
  const int64_t held = marks[index].value - TotalOfFirst(bucket, index);
  SubtractFrom(index, std::min(units, held), bucket);
  if (units >= held) bucket.marks.Erase(index);
}

void CopyNewest(int64_t units, const Bucket& other, Bucket& bucket) {
  bucket.amount = Total(other) - units;
  bucket.marks.Clear();
  for (const Mark& mark : other.marks.view()) {
    if (mark.value > bucket.amount) bucket.marks.PushBack(mark);
  }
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
