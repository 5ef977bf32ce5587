#include "service/store/bucket_table.h"

#include <algorithm>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/base/prefetch.h"

namespace penstock {
namespace {

constexpr size_t kRebuiltLoadPercent = 70;
constexpr size_t kMaxLoadPercent = 85;
constexpr size_t kSpareHomes = 4;
constexpr size_t kMaxTail = 64;
constexpr size_t kEvictedShare = 6;

size_t HomesFor(size_t buckets) {
  return buckets == 0 ? 0 : (buckets * 100 / kRebuiltLoadPercent) + kSpareHomes;
}

// A fresh bucket is needed only until an export has told of its emptying.
bool IsNeeded(const Slot& slot, Instant now) {
  return slot.TimeLeft(now) > Micros::zero() || (slot.exported() && slot.changed());
}

// Orders buckets by worth, then by time to recovery. Zero for a fresh one.
uint64_t Rank(const Slot& slot, Instant now) {
  constexpr int kTimeBits = 56;
  const Micros left = slot.TimeLeft(now);
  if (left <= Micros::zero()) return 0;
  return (uint64_t{slot.worth()} << kTimeBits) | static_cast<uint64_t>(left.count());
}

}  // namespace

BucketTable::~BucketTable() {
  for (Slot& slot : slots_) slot.Clear();
}

size_t BucketTable::Home(uint64_t hash) const { return ((hash >> 32) * homes_) >> 32; }

void BucketTable::Prefetch(const Digest& id) const {
  // Most buckets lie within three cache lines of their home.
  const uintptr_t home = address_ + (Home(Hash(id)) * sizeof(Slot));
  for (uintptr_t line = 0; line < 3; ++line) {
    // The slots may have moved, but a prefetch cannot fault.
    absl::PrefetchToLocalCacheForWrite(
        reinterpret_cast<const void*>(home + (line * ABSL_CACHELINE_SIZE)));
  }
}

size_t BucketTable::Position(const Digest& id) const {
  const uint64_t hash = Hash(id);
  size_t index = Home(hash);
  while (slots_[index].occupied() && Hash(slots_[index].id()) <= hash && slots_[index].id() != id) {
    ++index;
  }
  return index;
}

Slot* BucketTable::Find(const Digest& id) {
  if (slots_.empty()) return nullptr;
  Slot& slot = slots_[Position(id)];
  return slot.occupied() && slot.id() == id ? &slot : nullptr;
}

void BucketTable::Put(const Digest& id, Bucket&& bucket, Worth worth, Instant now) {
  Slot* slot = Find(id);
  if (slot == nullptr) {
    if (IsFresh(bucket, now)) return;
    slot = &Insert(id, now);
  }
  changed_ = true;
  const size_t bytes_before = slot->heap_bytes();
  slot->Put(std::move(bucket), worth);
  if (slot->heap_bytes() != bytes_before) heap_bytes_ += slot->heap_bytes() - bytes_before;
}

bool BucketTable::IsFull() const { return size_t{size_} * 100 >= homes_ * kMaxLoadPercent; }

Slot& BucketTable::Insert(const Digest& id, Instant now) {
  if (IsFull()) {
    Rebuild(HomesFor(CountNeeded(now) + 1),
            [now](const Slot& slot) { return IsNeeded(slot, now); });
  }
  const size_t index = Position(id);
  size_t gap = index;
  while (slots_[gap].occupied()) ++gap;
  if (gap + 1 == slots_.size()) slots_.emplace_back();
  std::copy_backward(&slots_[index], &slots_[gap], &slots_[gap + 1]);
  ++size_;
  return slots_[index] = Slot(id);
}

size_t BucketTable::CountNeeded(Instant now) const {
  return std::ranges::count_if(
      slots_, [now](const Slot& slot) { return slot.occupied() && IsNeeded(slot, now); });
}

void BucketTable::Sweep(Instant now) {
  const size_t needed = CountNeeded(now);
  if (needed * 2 >= size_) return;
  Rebuild(HomesFor(needed), [now](const Slot& slot) { return IsNeeded(slot, now); });
}

size_t BucketTable::Evict(Instant now, Slots slots) {
  if (size_ == 0) return 0;
  std::vector<uint64_t> ranks;
  ranks.reserve(size_);
  for (const Slot& slot : slots_) {
    if (slot.occupied()) ranks.push_back(Rank(slot, now));
  }
  const size_t fresh = std::ranges::count(ranks, 0);
  const size_t dropped = std::max(fresh, (size_ + kEvictedShare - 1) / kEvictedShare);
  const auto last = ranks.begin() + static_cast<ptrdiff_t>(dropped - 1);
  std::ranges::nth_element(ranks, last);
  const uint64_t cut = *last;
  auto ties = std::count(ranks.begin(), last + 1, cut);

  Rebuild(slots == Slots::kKeep ? homes_.load() : HomesFor(size_ - dropped), [&](const Slot& slot) {
    const uint64_t rank = Rank(slot, now);
    return rank > cut || (rank == cut && ties-- <= 0);
  });
  return dropped - fresh;
}

void BucketTable::Rebuild(size_t homes, absl::FunctionRef<bool(const Slot&)> keep) {
  // With the same homes a bucket can only move back, so that is done in place.
  std::vector<Slot> old;
  const std::span<Slot> source = slots_;
  if (homes != homes_) {
    old = std::exchange(slots_, std::vector<Slot>(homes + std::min(homes, kMaxTail)));
    homes_ = homes;
    address_ = reinterpret_cast<uintptr_t>(slots_.data());
  }
  size_t next = 0;
  for (Slot& slot : source) {
    if (!slot.occupied()) continue;
    if (!keep(slot)) {
      heap_bytes_ -= slot.heap_bytes();
      --size_;
      slot.Clear();
      slot = Slot();
      continue;
    }
    next = std::max(next, Home(Hash(slot.id())));
    slots_[next++] = std::exchange(slot, Slot());
    if (next == slots_.size()) slots_.emplace_back();
  }
}

}  // namespace penstock
