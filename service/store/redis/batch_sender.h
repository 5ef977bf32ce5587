#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <vector>

#include "service/base/event_loop.h"
#include "service/store/fleet/batch.h"
#include "service/store/fleet/fleet.h"
#include "service/store/fleet/remote_store.h"
#include "service/store/redis/router.h"
#include "service/store/redis/script_format.h"

namespace penstock {

// Redis or Valkey as a RemoteStore. What one turn of the loop has for one lane goes in one run of
// the script, and the reply goes to the fleet's copies.
class BatchSender final : public RemoteStore {
 public:
  // With `use_own_clock`, which is for tests, the fleet's clock replaces the store's. Destroying
  // the sender drops the callbacks that are still due.
  BatchSender(EventLoop& loop, RedisConfig config, Fleet& fleet, bool use_own_clock);

  size_t lane_count() const override { return router_.keyspace().lane_count(); }
  bool IsUp(size_t lane) const override { return router_.IsUp(lane); }
  void Apply(Transaction& transaction, Done done) override;
  void Merge(BucketMerge merge, MergeDone done) override;
  void CheckIn(size_t lane, uint64_t instance, int64_t beat, CheckInDone done) override;

  Router& router() { return router_; }

  // Returns and clears the counts of `round_trips` and `errors`.
  FleetHealth::Counts TakeCounts();

 private:
  struct RoundTrip {
    Batch batch;
    // One for each transaction, or for each merge.
    std::vector<Done> transactions_done;
    std::vector<MergeDone> merges_done;
    ScriptCall call;
  };
  using RoundTrips = std::list<RoundTrip>;
  using Filling = std::array<RoundTrip*, kMaxLanes>;

  RoundTrip& WithRoom(size_t lane, Filling& filling, RoundTrips& unsent);
  RoundTrip& NewRoundTrip(size_t lane, RoundTrips& unsent);
  Micros TestTime() const { return use_own_clock_ ? fleet_.clock().Now().steady : Micros::zero(); }
  void SendAll();
  void OnEnd(RoundTrips::iterator trip, SendResult result, const redisReply* reply);
  void SendApart(RoundTrip& trip);

  Fleet& fleet_;
  const bool use_own_clock_;
  BatchWriter writer_;

  // Each round trip is in one of these.
  RoundTrips spare_;
  RoundTrips unsent_merges_;
  RoundTrips unsent_transactions_;
  RoundTrips sent_;
  // By lane, the last unsent one.
  Filling filling_merges_{};
  Filling filling_transactions_{};
  std::list<ScriptCall> check_ins_;

  Router router_;
  Timer end_of_turn_;
  FleetHealth::Counts counts_;
  int64_t failures_counted_ = 0;
};

}  // namespace penstock
