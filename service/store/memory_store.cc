#include "service/store/memory_store.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/base/prefetch.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/random/random.h"
#include "absl/synchronization/mutex.h"
#include "service/algorithms/settle.h"
#include "service/store/bucket_table.h"

namespace penstock {
namespace {

// A shard is rebuilt, swept and exported under its lock, so its size bounds
// every stall: this much takes about a tenth of a millisecond.
constexpr size_t kShardBytes = size_t{256} << 10;
constexpr size_t kMinShards = 4;
constexpr size_t kMaxShards = 16'384;
// A shard reports its size only when that has moved by this fraction of its
// share, so that threads seldom touch the common total.
constexpr int64_t kUnreportedShare = 128;
constexpr size_t kUsualCharges = 8;

template <typename T>
using PerCharge = absl::InlinedVector<T, kUsualCharges>;

uint64_t SecretOddNumber() {
  absl::BitGen random;
  return absl::Uniform<uint64_t>(random) | 1;
}

Worth WorthOf(const Charge& charge, const Outcome& outcome) {
  if (!outcome.fits && charge.action <= Action::kLook) return kRefusing;
  if (outcome.remaining <= 0) return kSpent;
  const int64_t full = FullBalance(charge.limit);
  return static_cast<Worth>((full - outcome.remaining) * kSpent / full);
}

}  // namespace

struct alignas(ABSL_CACHELINE_SIZE) MemoryStore::Shard {
  explicit Shard(uint64_t multiplier) : table(multiplier) {}

  Instant ReadClock(const Clock& clock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return latest = clock.Now();
  }

  bool IsPast(Instant now) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return latest.steady > now.steady || latest.wall > now.wall;
  }

  absl::Mutex mutex;
  BucketTable table ABSL_GUARDED_BY(mutex);
  int64_t reported_bytes ABSL_GUARDED_BY(mutex) = 0;
  // The last time that its buckets were shown.
  Instant latest ABSL_GUARDED_BY(mutex);
};

MemoryStore::MemoryStore(const Clock& clock, size_t max_bytes)
    : clock_(clock),
      max_bytes_(static_cast<int64_t>(max_bytes - (max_bytes / kUnreportedShare))),
      shard_multiplier_(SecretOddNumber()),
      shards_(std::clamp(max_bytes / kShardBytes, kMinShards, kMaxShards)),
      report_step_bytes_(max_bytes_ / std::ssize(shards_) / kUnreportedShare) {
  const uint64_t multiplier = SecretOddNumber();
  for (auto& shard : shards_) shard = std::make_unique<Shard>(multiplier);
}

MemoryStore::~MemoryStore() = default;

MemoryStore::Shard& MemoryStore::ShardOf(const Digest& id) const {
  return *shards_[(((id.high * shard_multiplier_) >> 32) * shards_.size()) >> 32];
}

void MemoryStore::Apply(Transaction& transaction, Done done) {
  ApplyAll(std::array{&transaction});
  std::move(done)();
}

void MemoryStore::ApplyAll(std::span<Transaction* const> transactions) {
  Prefetch(transactions);
  Instant now = clock_.Now();
  for (Transaction* transaction : transactions) {
    SettleLocked(*transaction, now);
    Reclaim();
  }
}

// The table allows its Prefetch without the lock.
void MemoryStore::Prefetch(std::span<Transaction* const> transactions) const
    ABSL_NO_THREAD_SAFETY_ANALYSIS {
  // First the shards, which say where their tables are. Another core may have locked them last.
  for (const Transaction* transaction : transactions) {
    for (const Charge& charge : transaction->charges) {
      const Shard& shard = ShardOf(charge.bucket);
      absl::PrefetchToLocalCacheForWrite(&shard.mutex);
      absl::PrefetchToLocalCacheForWrite(&shard.latest);
    }
  }
  for (const Transaction* transaction : transactions) {
    for (const Charge& charge : transaction->charges) {
      ShardOf(charge.bucket).table.Prefetch(charge.bucket);
    }
  }
}

// The analysis cannot follow a set of locks that is chosen at run time.
void MemoryStore::SettleLocked(Transaction& transaction,
                               Instant& now) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const std::span<const Charge> charges = transaction.charges;
  PerCharge<Shard*> shards;
  for (const Charge& charge : charges) shards.push_back(&ShardOf(charge.bucket));

  // Locking in order of address rules out deadlock.
  PerCharge<Shard*> locked = shards;
  std::ranges::sort(locked);
  locked.erase(std::ranges::unique(locked).begin(), locked.end());
  for (Shard* shard : locked) shard->mutex.lock();

  // Another thread may have come with a later time, and no bucket must see time go back.
  for (const Shard* shard : locked) {
    if (shard->IsPast(now)) now = clock_.Now();
  }

  PerCharge<Bucket> loaded(charges.size());
  PerCharge<Bucket*> buckets;
  for (size_t i = 0; i < charges.size(); ++i) {
    size_t first = 0;
    while (charges[first].bucket != charges[i].bucket) ++first;
    buckets.push_back(&loaded[first]);
    if (first != i) continue;
    if (Slot* slot = shards[i]->table.Find(charges[i].bucket)) slot->MoveTo(loaded[i]);
  }

  transaction.status = absl::OkStatus();
  transaction.decided_at = now.wall;
  transaction.outcomes.resize(charges.size());
  transaction.admitted = Settle(charges, buckets, now, transaction.outcomes);

  for (size_t i = 0; i < charges.size(); ++i) {
    if (buckets[i] != &loaded[i]) continue;
    Keep(*shards[i], charges[i].bucket, std::move(loaded[i]),
         WorthOf(charges[i], transaction.outcomes[i]), now);
  }
  for (Shard* shard : locked) {
    shard->latest = now;
    Account(*shard);
    shard->mutex.unlock();
  }
}

void MemoryStore::Keep(Shard& shard, const Digest& id, Bucket&& bucket, Worth worth, Instant now) {
  shard.mutex.AssertHeld();
  BucketTable& table = shard.table;
  // At the bound, making room is cheaper than growing and then shrinking another shard.
  if (table.WouldGrow(id, bucket, now) &&
      std::cmp_greater(table.slots().size_bytes() / 4, max_bytes_ - bytes_)) {
    evictions_ += static_cast<int64_t>(table.Evict(now, BucketTable::Slots::kKeep));
  }
  table.Put(id, std::move(bucket), worth, now);
}

void MemoryStore::Put(const Digest& id, Bucket bucket) {
  Shard& shard = ShardOf(id);
  {
    const absl::MutexLock lock(shard.mutex);
    // Its limit is unknown here; it must at least outlast keys used only once.
    shard.table.Put(id, std::move(bucket), kSpent / 2, shard.ReadClock(clock_));
    Account(shard);
  }
  Reclaim();
}

void MemoryStore::Export(size_t shard_index, Scope scope, Visitor visit) {
  Shard& shard = *shards_[shard_index];
  const absl::MutexLock lock(shard.mutex);
  if (!shard.table.TakeChanged() && scope == Scope::kChanged) return;
  const Instant now = shard.ReadClock(clock_);
  const Bucket fresh;
  Bucket scratch;
  for (Slot& slot : shard.table.slots()) {
    if (!slot.occupied() || (scope == Scope::kChanged && !slot.changed())) continue;
    if (slot.TimeLeft(now) > Micros::zero()) {
      visit(slot.id(), slot.View(scratch));
    } else if (!slot.exported()) {
      continue;
    } else if (scope == Scope::kChanged) {
      visit(slot.id(), fresh);
    }
    slot.MarkExported();
  }
}

bool MemoryStore::HasChanges() const {
  return std::ranges::any_of(shards_, [](const auto& shard) {
    const absl::MutexLock lock(shard->mutex);
    return shard->table.changed();
  });
}

void MemoryStore::Sweep(size_t shard_index) {
  Shard& shard = *shards_[shard_index];
  const absl::MutexLock lock(shard.mutex);
  shard.table.Sweep(shard.ReadClock(clock_));
  Account(shard);
}

MemoryStore::Stats MemoryStore::stats() const {
  Stats stats = {.evictions = evictions_.load()};
  for (const auto& shard : shards_) {
    const absl::MutexLock lock(shard->mutex);
    stats.buckets += static_cast<int64_t>(shard->table.size());
    stats.bytes += static_cast<int64_t>(shard->table.bytes());
  }
  return stats;
}

void MemoryStore::Account(Shard& shard) {
  shard.mutex.AssertHeld();
  const int64_t change = static_cast<int64_t>(shard.table.bytes()) - shard.reported_bytes;
  if (std::abs(change) <= report_step_bytes_) return;
  shard.reported_bytes += change;
  bytes_ += change;
}

void MemoryStore::Reclaim() {
  while (bytes_.load(std::memory_order_relaxed) > max_bytes_) {
    Shard& shard = *shards_[next_to_reclaim_++ % shards_.size()];
    const absl::MutexLock lock(shard.mutex);
    evictions_ += static_cast<int64_t>(
        shard.table.Evict(shard.ReadClock(clock_), BucketTable::Slots::kGiveBack));
    Account(shard);
  }
}

}  // namespace penstock
