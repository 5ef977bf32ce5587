#include "service/observe/metrics/open_leases.h"

#include <chrono>

#include "absl/hash/hash.h"

namespace penstock {
namespace {

constexpr uint64_t kSecondMask = UINT32_MAX;

uint64_t HashOf(const Charge& charge) { return absl::HashOf(charge.bucket, charge.lease); }

uint64_t SecondOf(Micros time) {
  return static_cast<uint64_t>(time / std::chrono::seconds(1)) & kSecondMask;
}

bool IsSameSlot(uint64_t entry, uint64_t hash) { return (entry ^ hash) <= kSecondMask; }

bool HasEnded(uint64_t entry, Micros now) { return (entry & kSecondMask) <= SecondOf(now); }

}  // namespace

void OpenLeases::Add(const Charge& charge, Micros now) {
  const uint64_t hash = HashOf(charge);
  std::atomic<uint64_t>& entry = entries_[hash % kEntries];
  const uint64_t old = entry.load(std::memory_order_relaxed);
  if (!IsSameSlot(old, hash) && !HasEnded(old, now)) return;
  entry.store((hash & ~kSecondMask) | SecondOf(now + charge.limit.period),
              std::memory_order_relaxed);
}

bool OpenLeases::RemoveAndTellIfLate(const Charge& charge, Micros now) {
  const uint64_t hash = HashOf(charge);
  std::atomic<uint64_t>& entry = entries_[hash % kEntries];
  const uint64_t old = entry.load(std::memory_order_relaxed);
  if (!IsSameSlot(old, hash)) return false;
  entry.store(0, std::memory_order_relaxed);
  return HasEnded(old, now);
}

}  // namespace penstock
