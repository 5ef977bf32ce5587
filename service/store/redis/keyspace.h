#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "service/base/digest.h"
#include "service/store/redis/config.h"

namespace penstock {

// Where keys live. A lane is a set of keys that one script may touch together. A single primary
// is one lane. A cluster has 64, each one hash slot, spaced evenly so that every node gets its
// share; using all 16,384 slots would leave nothing to batch.
class Keyspace {
 public:
  static constexpr size_t kMaxLanes = 64;

  explicit Keyspace(const RedisConfig& config);

  size_t lane_count() const { return lanes_.size(); }
  size_t LaneOf(const Digest& id) const { return id.low & (lanes_.size() - 1); }

  // Begins every key of the lane: the config's prefix, the format's version and any hash tag.
  const std::string& prefix(size_t lane) const { return lanes_[lane].prefix; }
  // Must be the first key of every script on the lane. A proxy in front of shards looks only at
  // that key, so this keeps all of the lane's keys on one shard.
  std::string first_key(size_t lane) const { return prefix(lane) + "lane"; }
  int slot(size_t lane) const { return lanes_[lane].slot; }

 private:
  struct Lane {
    std::string prefix;
    int slot = 0;
  };

  std::vector<Lane> lanes_;
};

}  // namespace penstock
