#pragma once

#include <deque>
#include <map>
#include <memory>
#include <random>
#include <string>

#include "absl/functional/any_invocable.h"
#include "service/base/clock.h"
#include "service/store/fleet/fleet.h"
#include "service/store/redis/keyspace.h"
#include "service/store/redis/script_format.h"
#include "tests/store/redis/valkey.h"

struct redisContext;

namespace penstock {

// Fake time, and a fake network in front of a real Valkey that runs the real script. Nothing in it
// depends on real time, so a seed gives the same run every time.
class FakeNetwork {
 public:
  using Task = absl::AnyInvocable<void()>;
  enum class State : uint8_t { kUp, kKilled, kFrozen };

  FakeNetwork(const Valkey& valkey, std::mt19937_64& random);

  Micros Between(Micros least, Micros most);
  void After(Micros delay, Task task);
  void RunFor(Micros span);

  // Runs the script on the store now, and gives its reply to `read`.
  void Run(const CommandArgs& arguments, absl::FunctionRef<void(const redisReply&)> read);
  Micros StoreTime() const { return clock.Now().steady + skew; }

  void SetState(State next);

  ManualClock clock;
  State state = State::kUp;
  // Added to each round trip.
  Micros latency{};
  // One in so many replies is lost, unless it is zero.
  int lose_one_in = 0;
  // How far the store's clock is ahead.
  Micros skew{};
  // What a frozen store will do when it thaws.
  std::deque<Task> frozen_work;
  // When the store last came back.
  Micros up_since{};

 private:
  std::mt19937_64& random_;
  std::shared_ptr<redisContext> client_;
  std::string script_hash_;
  std::multimap<Micros, Task> tasks_;
};

// One instance's connection over that network. It fails and reconnects as Router's does.
class FakeConnection final : public RemoteStore {
 public:
  FakeConnection(FakeNetwork& network, Fleet& fleet);
  // What has been sent still runs, but nothing is called back.
  ~FakeConnection() override;

  size_t lane_count() const override { return 1; }
  bool IsUp(size_t lane) const override;
  void Apply(Transaction& transaction, Done done) override;
  void Merge(BucketMerge merge, MergeDone done) override;
  void CheckIn(size_t lane, uint64_t instance, int64_t beat, CheckInDone done) override;

 private:
  // `run` runs on the store. `end` runs here, with OK if the reply came.
  void Send(FakeNetwork::Task run, absl::AnyInvocable<void(const absl::Status&)> end);
  void SendBatch(std::shared_ptr<Batch> batch, absl::AnyInvocable<void(const absl::Status&)> end);
  void Break();

  FakeNetwork& network_;
  Fleet& fleet_;
  const Keyspace keyspace_{RedisConfig()};
  const Micros reconnect_delay_;
  Micros broken_at_{};
  // The order of requests and of replies is kept.
  Micros last_arrival_{};
  Micros last_return_{};
  std::map<int64_t, absl::AnyInvocable<void(const absl::Status&)>> awaited_;
  int64_t next_request_ = 0;
  // Null once it is destroyed.
  std::shared_ptr<FakeConnection*> self_ = std::make_shared<FakeConnection*>(this);
};

}  // namespace penstock
