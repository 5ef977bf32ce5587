#pragma once

#include <memory>

#include "service/base/clock.h"
#include "service/base/event_loop.h"
#include "service/store/memory/memory_store.h"
#include "service/store/redis/config.h"
#include "service/store/redis/fleet_health.h"
#include "service/store/store.h"

namespace penstock {

// Buckets in Redis or Valkey, for one event loop, whose thread alone may use it.
//
// `memory`, which the loops share, holds the local buckets and a copy of each shared one as it
// was last seen. The copies answer for a key that is being refused, and for all when the store
// fails.
//
// A transaction is atomic if it has only shared charges and the store has one primary. Any other
// is settled in parts, and if one part refuses, the others give back what they took. In between,
// another call may find less room than there is, but never more.
class RedisStore final : public Store {
 public:
  struct Options {
    // Whether a failed store makes a transaction UNAVAILABLE. It always does a reset.
    bool fail_when_down = false;
    // For tests: replaces the store's clock.
    const Clock* test_clock = nullptr;
  };

  // All that is passed by reference must outlive it. `clock` is that of `memory`.
  RedisStore(EventLoop& loop, RedisConfig config, MemoryStore& memory, const Clock& clock,
             FleetHealth& health, Options options);
  // Drops the callbacks that are still due.
  ~RedisStore() override;

  void Apply(Transaction& transaction, Done done) override;

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace penstock
