#include "service/store/memory/table_entry.h"

#include <type_traits>
#include <utility>

namespace penstock {
namespace {

constexpr int kSpanLowBits = 38;
constexpr uint64_t kSpanRange = uint64_t{1} << 42;
constexpr int64_t kRateRange = int64_t{1} << 30;
// What malloc adds to the bucket and to its marks.
constexpr size_t kAllocatorOverhead = 24;

static_assert(sizeof(TableEntry) == 40 && std::is_trivially_copyable_v<TableEntry>);

}  // namespace

void TableEntry::MoveTo(Bucket& bucket) {
  if (on_heap_) {
    bucket = std::move(*heap_.bucket);
  } else {
    Unpack(bucket);
  }
}

const Bucket& TableEntry::View(Bucket& scratch) const {
  if (on_heap_) return *heap_.bucket;
  Unpack(scratch);
  return scratch;
}

void TableEntry::Unpack(Bucket& bucket) const {
  bucket.algorithm = algorithm();
  bucket.full_at = Micros(full_at_);
  bucket.kept_days = kept_days();
  if (!Drains(bucket.algorithm)) {
    bucket.amount = window_.amount;
    bucket.written_at = Micros(window_.written_at);
    bucket.rate = bucket.busy_ms = 0;
    return;
  }
  bucket.amount = draining_.amount;
  bucket.rate = draining_.rate;
  bucket.busy_ms = static_cast<int32_t>(draining_.busy_ms);
  const int64_t span =
      (static_cast<int64_t>(draining_.span_high) << kSpanLowBits) | draining_.span_low;
  bucket.written_at = bucket.full_at - Micros(span);
}

bool TableEntry::Pack(const Bucket& bucket) {
  if (!bucket.marks.empty() || bucket.group_size != 1) return false;
  if (!Drains(bucket.algorithm)) {
    Clear();
    window_ = {.amount = bucket.amount,
               .kept_days = bucket.kept_days,
               .written_at = bucket.written_at.count()};
    return true;
  }
  const auto span = static_cast<uint64_t>((bucket.full_at - bucket.written_at).count());
  if (span >= kSpanRange || bucket.rate >= kRateRange) return false;
  Clear();
  draining_ = {.amount = static_cast<uint64_t>(bucket.amount),
               .rate = static_cast<uint64_t>(bucket.rate),
               .span_high = span >> kSpanLowBits,
               .span_low = span,
               .busy_ms = static_cast<uint64_t>(bucket.busy_ms)};
  return true;
}

void TableEntry::Put(Bucket&& bucket, Priority priority) {
  full_at_ = bucket.full_at.count();
  algorithm_ = static_cast<uint8_t>(bucket.algorithm);
  worth_ = priority.worth;
  named_ = priority.named ? 1 : 0;
  if (Pack(bucket)) return;
  Bucket* const home = on_heap_ ? heap_.bucket : new Bucket;
  *home = std::move(bucket);
  heap_ = {.bucket = home, .bytes = sizeof(Bucket) + home->marks.heap_bytes() + kAllocatorOverhead};
  on_heap_ = 1;
}

void TableEntry::Clear() {
  if (on_heap_) delete heap_.bucket;
  on_heap_ = 0;
}

}  // namespace penstock
