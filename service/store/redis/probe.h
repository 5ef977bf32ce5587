#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/store/redis/connection.h"
#include "service/store/redis/keyspace.h"

namespace penstock {

struct ProbeResult {
  enum class Kind : uint8_t {
    kUsable,
    // The store has hash slots, which a keyspace of one lane does not respect.
    kHasSlots,
    // Scripts with one first key reach different servers, so no count could be exact.
    kScattersKeys,
    // The store answered with an error: it is a replica, full, loading or barred to this user.
    kError,
  };

  Kind kind = Kind::kUsable;
  // Why the store is not usable, in words for a log.
  std::string problem;
};

// Finds out by test writes whether a store can keep counts. It also logs, once in the life of the
// process, an eviction policy that can drop them.
class StoreProbe {
 public:
  using Done = absl::AnyInvocable<void(const ProbeResult&)>;

  StoreProbe(const RedisConfig& config, const Keyspace& keyspace);

  // Selects the database on `connections`, which must be ready and lead to the lane's primary, and
  // spreads the writes over them. `done` does not run if one of the connections fails.
  void Run(const std::vector<Connection*>& connections, size_t lane, Done done) const;

 private:
  const RedisConfig& config_;
  const Keyspace& keyspace_;
  // Apart from every other probe's key.
  const std::string key_name_;
};

// Probes the config's one address through several new connections, to notice a balancer that gives
// each to another server. Sets the config's `leads_to_one_server` if there is no such balancer.
class BalancerCheck {
 public:
  // `done` runs once, and must not destroy the check. If a connection fails, nothing is known
  // against the store, and the result is kUsable.
  BalancerCheck(EventLoop& loop, const RedisConfig& config, const StoreProbe& probe,
                StoreProbe::Done done);

 private:
  void OnReady();
  void Finish(const ProbeResult& result);

  const RedisConfig& config_;
  const StoreProbe& probe_;
  StoreProbe::Done done_;
  std::deque<Connection> connections_;
};

}  // namespace penstock
