#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/algorithms/bucket.h"
#include "service/base/clock.h"
#include "service/base/digest.h"
#include "service/store/store.h"

namespace penstock {

// Buckets in this process, in shards that each have a lock. Any thread may call
// any method. Apply finishes before it returns and never fails.
//
// At `max_bytes`, a shard that needs room forgets its least valuable sixth: fresh
// buckets, then the least used, and last those that are refusing calls, nearest
// to recovery first.
class MemoryStore final : public Store {
 public:
  struct Stats {
    int64_t buckets = 0;
    int64_t bytes = 0;
    // Buckets forgotten for lack of memory while they still held usage.
    int64_t evictions = 0;
  };

  enum class Scope : uint8_t { kAll, kChanged };
  using Visitor = absl::FunctionRef<void(const Digest&, const Bucket&)>;

  MemoryStore(const Clock& clock, size_t max_bytes);
  ~MemoryStore() override;

  void Apply(Transaction& transaction, Done done) override;

  // Settles each in turn. Together they overlap their cache misses, and read the clock once.
  void ApplyAll(std::span<Transaction* const> transactions);

  // Replaces one bucket. A fresh one erases it.
  void Put(const Digest& id, Bucket bucket);

  size_t shard_count() const { return shards_.size(); }

  // Shows one shard's buckets to `visit`, which runs under the shard's lock.
  // kChanged gives those changed since the shard's last export, and a fresh
  // bucket for each exported one that has been emptied.
  void Export(size_t shard, Scope scope, Visitor visit);

  // Whether any bucket has changed since its shard's last export.
  bool HasChanges() const;

  // Frees the memory of one shard's buckets that have become fresh.
  void Sweep(size_t shard);

  Stats stats() const;

 private:
  struct Shard;

  Shard& ShardOf(const Digest& id) const;
  void Prefetch(std::span<Transaction* const> transactions) const;
  void SettleLocked(Transaction& transaction, Instant& now);
  void Keep(Shard& shard, const Digest& id, Bucket&& bucket, uint8_t worth, Instant now);
  void Account(Shard& shard);
  void Reclaim();

  const Clock& clock_;
  const int64_t max_bytes_;
  // Secret, so that callers cannot crowd one shard.
  const uint64_t shard_multiplier_;
  std::vector<std::unique_ptr<Shard>> shards_;
  const int64_t report_step_bytes_;

  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> evictions_ = 0;
  std::atomic<size_t> next_to_reclaim_ = 0;
};

}  // namespace penstock
