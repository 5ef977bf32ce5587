#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "service/base/event_loop.h"
#include "service/store/fleet/fleet.h"
#include "service/store/memory/memory_store.h"
#include "service/store/redis/router.h"
#include "service/store/store.h"

// Release 1 named a bucket by its limit's rank in a list. No id can be turned into another, so each
// bucket is adopted when a call first names both: see Transaction::old_ids. A look adopts it too.
namespace penstock {

// The buckets that were loaded from release 1's files. Thread-safe.
class WaitingBuckets {
 public:
  // `memory` has been loaded. Both must outlive it.
  WaitingBuckets(MemoryStore& memory, const Clock& clock);

  bool empty() const { return empty_; }

  // Whether one that `limit` could adopt may be left.
  bool MayHold(const Limit& limit) const;

  // Moves the use of the charges' old buckets to their new ones.
  void Adopt(const Transaction& transaction, bool local_only);

 private:
  MemoryStore& memory_;
  const Clock& clock_;
  // By tag, the steady time at which the last of them is fresh.
  std::array<Micros, 256> fresh_at_{};
  bool empty_ = true;
  // Held while use moves, so that no call finds it in neither bucket.
  absl::Mutex mutex_;
};

// The layer that adopts release 1's buckets, from memory and from a shared store, before it passes
// a transaction on. It changes none of the store's old keys, which old instances may still be
// using.
class AdoptingStore final : public Store {
 public:
  struct SharedStore {
    RedisConfig config;
    RemoteStore& remote;
    Fleet& fleet;
    // For tests: the fleet's clock replaces the store's.
    bool use_own_clock = false;
  };

  // `shared` is the store behind `next`, if there is one. The references must outlive it.
  AdoptingStore(EventLoop& loop, std::unique_ptr<Store> next, WaitingBuckets& waiting,
                std::optional<SharedStore> shared);

  // Whether a charge under `limit` needs its old ids.
  bool MayAdopt(const Limit& limit) const;

  void Apply(Transaction& transaction, Done done) override;

 private:
  struct Lookup;
  struct Held {
    Transaction* transaction;
    Done done;
    std::shared_ptr<Lookup> lookup;
    Micros deadline;
  };

  void AskWhetherUpgraded();
  bool StoreMayHold(const Limit& limit) const;
  std::shared_ptr<Lookup> StartLookup(const Transaction& transaction);
  void Run(size_t lane, CommandArgs arguments, absl::AnyInvocable<void(const redisReply*)> done);
  void Finish(Lookup& lookup);
  void PassOnReady();

  std::unique_ptr<Store> next_;
  WaitingBuckets& waiting_;
  std::optional<SharedStore> shared_;

  // The wall time at which this release first met release 1's keys. Zero if there are none, and
  // absent until the store has said.
  std::optional<Micros> upgraded_at_;
  // Null once the store is known to have nothing to adopt.
  std::unique_ptr<Router> router_;
  std::list<ScriptCall> calls_;
  Timer ask_;
  // The buckets whose old keys have been read, each with its first old id.
  absl::flat_hash_set<std::pair<Digest, Digest>> looked_up_;
  // Transactions wait in order, for their own lookup and for those before them.
  std::deque<Held> held_;
  Timer deadline_;
};

}  // namespace penstock
