#pragma once

#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/store/fleet/remote_store.h"

namespace penstock {

// The transactions, or the merges, of one round trip to the store, and its reply. Reusing one keeps
// its memory.
struct Batch {
  // A transaction may have no more: Lua's stack must hold its keys.
  static constexpr size_t kMaxCharges = 4096;

  void Add(Transaction& transaction);
  void Add(BucketMerge merge);
  void Clear();

  // Keeps the script, which holds up the whole store, to about a millisecond.
  bool full() const { return places.size() >= 256; }

  // One of these two is empty.
  std::vector<Transaction*> transactions;
  std::vector<BucketMerge> merges;
  // Each bucket once.
  std::vector<Digest> ids;
  // For each charge or merge in turn, the place of its bucket in `ids`.
  std::vector<size_t> places;
  // On this instance's clocks. The store uses its wall time.
  Instant sent_at;

  // The reply: the store's steady time, and for each id the bucket as the transactions found it,
  // or as the merges left it.
  Micros store_now{};
  std::vector<StoredBucket> stored;
  // For each id, the lowering that the transactions made, if any.
  std::vector<Lowering> lowered;

 private:
  void AddPlace(const Digest& id);

  absl::flat_hash_map<Digest, size_t> place_of_;
};

}  // namespace penstock
