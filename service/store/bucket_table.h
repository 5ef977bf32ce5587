#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/algorithms/bucket.h"
#include "service/base/digest.h"
#include "service/store/slot.h"

namespace penstock {

// One shard's buckets. Not thread-safe.
//
// It is not absl::flat_hash_map because that doubles: its 41 bytes a slot cost
// 47 to 94 a key. This table grows by a fifth and stays at 47 to 57.
//
// Invariants: occupied slots are in order of hash; each is at or after its home,
// with no empty slot in between; the last slot is empty.
class BucketTable {
 public:
  // `multiplier` is odd and secret, so that callers cannot crowd one spot.
  explicit BucketTable(uint64_t multiplier) : multiplier_(multiplier) {}
  ~BucketTable();

  BucketTable(const BucketTable&) = delete;
  BucketTable& operator=(const BucketTable&) = delete;

  // Unlike the rest, any thread may call this at any time: it is only a hint.
  void Prefetch(const Digest& id) const;

  // Null if absent. The slot lasts until the next Put, Sweep or Evict.
  Slot* Find(const Digest& id);

  // Adds no slot for a bucket that is fresh.
  void Put(const Digest& id, Bucket&& bucket, Worth worth, Instant now);

  // Gives memory back, if much of it holds only fresh buckets.
  void Sweep(Instant now);

  // Whether a Put of this bucket would find no room.
  bool WouldGrow(const Digest& id, const Bucket& bucket, Instant now) {
    return IsFull() && !IsFresh(bucket, now) && Find(id) == nullptr;
  }

  // Forgets at least a sixth of the buckets, the least worth keeping first, and
  // returns how many of them were not fresh. Their slots are given back, or kept
  // for new buckets.
  enum class Slots : uint8_t { kGiveBack, kKeep };
  size_t Evict(Instant now, Slots slots);

  // Whether Put has changed a slot since TakeChanged was last called.
  bool changed() const { return changed_; }
  bool TakeChanged() { return std::exchange(changed_, false); }

  // Empty ones too.
  std::span<Slot> slots() { return slots_; }
  size_t size() const { return size_; }
  size_t bytes() const { return (slots_.capacity() * sizeof(Slot)) + heap_bytes_; }

 private:
  uint64_t Hash(const Digest& id) const { return id.low * multiplier_; }
  size_t Home(uint64_t hash) const;
  bool IsFull() const;
  // Where `id` is, or else where it belongs.
  size_t Position(const Digest& id) const;
  Slot& Insert(const Digest& id, Instant now);
  size_t CountNeeded(Instant now) const;
  void Rebuild(size_t homes, absl::FunctionRef<bool(const Slot&)> keep);

  const uint64_t multiplier_;
  std::vector<Slot> slots_;
  // Where the slots were when last rebuilt, for Prefetch.
  std::atomic<uintptr_t> address_ = 0;
  // The slots that can be a home. The rest take what runs past them.
  std::atomic<uint32_t> homes_ = 0;
  uint32_t size_ = 0;
  bool changed_ = false;
  size_t heap_bytes_ = 0;
};

}  // namespace penstock
