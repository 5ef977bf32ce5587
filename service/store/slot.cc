#include "service/store/slot.h"

#include <type_traits>
#include <utility>

namespace penstock {
namespace {

constexpr int kPeriodLowBits = 14;
constexpr int64_t kMicrosPerMilli = 1000;
// What malloc adds to the bucket and to its marks.
constexpr size_t kAllocatorOverhead = 24;

static_assert(sizeof(Slot) == 40 && std::is_trivially_copyable_v<Slot>);
static_assert(kMaxUsed < int64_t{1} << 50 && kMaxCount < int64_t{1} << 40);
static_assert(kMaxPeriod.count() / kMicrosPerMilli < int64_t{1} << 38);

}  // namespace

void Slot::MoveTo(Bucket& bucket) {
  if (on_heap_) {
    bucket = std::move(*heap_.bucket);
  } else {
    Unpack(bucket);
  }
}

const Bucket& Slot::View(Bucket& scratch) const {
  if (on_heap_) return *heap_.bucket;
  Unpack(scratch);
  return scratch;
}

void Slot::Unpack(Bucket& bucket) const {
  const int64_t period_ms =
      (static_cast<int64_t>(packed_.period_high) << kPeriodLowBits) | packed_.period_low;
  bucket.algorithm = static_cast<Algorithm>(algorithm_);
  bucket.full_at = Micros(full_at_);
  bucket.amount = packed_.amount;
  bucket.count = packed_.count;
  bucket.period = Micros(period_ms * kMicrosPerMilli);
}

void Slot::Put(Bucket&& bucket, Worth worth) {
  full_at_ = bucket.full_at.count();
  algorithm_ = static_cast<uint8_t>(bucket.algorithm);
  worth_ = worth;
  changed_ = 1;
  if (bucket.marks.empty()) {
    Clear();
    const uint64_t period_ms = bucket.period.count() / kMicrosPerMilli;
    packed_ = {.amount = static_cast<uint64_t>(bucket.amount),
               .period_low = period_ms,
               .count = static_cast<uint64_t>(bucket.count),
               .period_high = period_ms >> kPeriodLowBits};
    return;
  }
  Bucket* const home = on_heap_ ? heap_.bucket : new Bucket;
  *home = std::move(bucket);
  heap_ = {.bucket = home, .bytes = sizeof(Bucket) + home->marks.heap_bytes() + kAllocatorOverhead};
  on_heap_ = 1;
}

void Slot::Clear() {
  if (on_heap_) delete heap_.bucket;
  on_heap_ = 0;
}

}  // namespace penstock
