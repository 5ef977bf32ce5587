#pragma once

#include "service/base/event_loop.h"
#include "service/store/fleet/fleet.h"
#include "service/store/layers/fleet_store.h"
#include "service/store/redis/batch_sender.h"
#include "service/store/redis/config.h"
#include "service/store/store.h"

namespace penstock {

// Buckets in Redis or Valkey, for one event loop, whose thread alone may use it. It joins the
// fleet's layers to a connection, and gives them their timers.
//
// A transaction is atomic if it has only shared charges and the store has one primary.
class RedisStore final : public Store {
 public:
  struct Options {
    FleetStore::Options layers;
    // For tests: the fleet's clock replaces the store's.
    bool use_own_clock = false;
  };

  // `loop` and `fleet` must outlive it. Destroying it drops the callbacks that are still due.
  RedisStore(EventLoop& loop, RedisConfig config, Fleet& fleet, Options options);

  void Apply(Transaction& transaction, Done done) override {
    layers_.Apply(transaction, std::move(done));
  }

  RemoteStore& remote() { return sender_; }

 private:
  void OnDeadline();
  void Degrade();
  void Tick();

  Fleet& fleet_;
  BatchSender sender_;
  FleetStore layers_;
  Timer deadline_;
  Timer tick_;
  bool deadline_extended_ = false;
  // Above zero while degraded.
  int ticks_to_recover_ = 0;
};

}  // namespace penstock
