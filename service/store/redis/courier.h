#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

#include "service/base/clock.h"
#include "service/base/event_loop.h"
#include "service/store/memory/memory_store.h"
#include "service/store/redis/batch.h"
#include "service/store/redis/router.h"

namespace penstock {

// Takes errands to the store, those of one lane and one turn of the loop in one script call, and
// ends each within the config's timeout.
//
// A lane whose reply is overdue is closed until that reply comes or its connection fails. So one
// slow reply costs no more than its own delay, and nothing piles up behind a frozen store.
class Courier {
 public:
  // Every bucket that the store shows is left in `mirror`. A `test_clock` replaces the store's.
  Courier(EventLoop& loop, RedisConfig config, MemoryStore& mirror, const Clock& clock,
          const Clock* test_clock);

  bool IsOpen(size_t lane) const;
  bool AllOpen() const { return overdue_.empty() && router_.AllUp(); }

  // The lane must be open and hold all the errand's buckets: on a cluster, one bucket. The
  // errand never ends inline, nor as kMigrating.
  void Send(size_t lane, Errand errand);

  const Router& router() const { return router_; }
  int64_t round_trips() const { return round_trips_; }
  int64_t timeouts() const { return timeouts_; }

 private:
  static constexpr size_t kMaxErrands = 65'536;

  struct Trip {
    Batch batch;
    ScriptCall call;
    std::chrono::steady_clock::time_point deadline;
    bool overdue = false;
  };
  using Trips = std::list<Trip>;

  struct Lane {
    Trip* filling = nullptr;
    int overdue = 0;
  };

  Trip& NewTrip(size_t lane);
  void Depart();
  void OnEnd(Trips::iterator trip, SendResult result, const redisReply* reply);
  void SendApart(Trip& trip);
  void End(Trip& trip, SendResult result);
  void OnAlarm();

  MemoryStore& mirror_;
  const Clock& clock_;
  const Clock* const test_clock_;

  // Each trip is in one of these. `awaited_` is in order of deadline.
  Trips spare_;
  Trips boarding_;
  Trips awaited_;
  Trips overdue_;

  Router router_;
  Timer end_of_turn_;
  Timer alarm_;
  std::vector<Lane> lanes_;
  size_t errand_count_ = 0;
  bool extended_ = false;
  int64_t round_trips_ = 0;
  int64_t timeouts_ = 0;
};

}  // namespace penstock
