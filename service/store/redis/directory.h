#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "service/store/redis/connection.h"
#include "service/store/redis/keyspace.h"

namespace penstock {

// Finds the primary of each lane by asking the sentinels, or the nodes of a cluster, in turn.
class Directory {
 public:
  // The primary of each lane, or nothing where no node serves the lane.
  using Primaries = std::vector<std::optional<RedisAddress>>;

  struct Callbacks {
    absl::AnyInvocable<void(const Primaries&)> on_answer;
    // No server gave an answer.
    absl::AnyInvocable<void(const std::string& problem)> on_failure;
  };

  Directory(EventLoop& loop, const RedisConfig& config, const Keyspace& keyspace,
            Callbacks callbacks);

  // Does nothing while a question is out. With `doubt`, asks another server than last time.
  void Ask(bool doubt);

 private:
  void AskCurrent();
  void SendQuestion();
  void OnReply(const redisReply& reply);
  void OnFailure(const std::string& problem);
  Primaries ReadSlots(const redisReply& reply);

  const RedisConfig& config_;
  const Keyspace& keyspace_;
  Callbacks callbacks_;
  Connection connection_;

  // The seeds, and then the cluster's other nodes.
  std::vector<RedisAddress> sources_;
  size_t current_ = 0;
  RedisLogin login_;
  // How many more sources may be asked. Zero unless a question is out.
  size_t tries_left_ = 0;
};

}  // namespace penstock
