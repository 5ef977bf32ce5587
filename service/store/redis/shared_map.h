#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"

namespace penstock {

// A small map of strings that every instance on one store sees alike. The last
// write to a key wins. If the store loses writes, by restarting empty or failing
// over, the running instances put them back.
//
// It belongs to the thread of its loop, where every callback runs, never inline.
// Destroying it drops the callbacks that are still due.
class SharedMap {
 public:
  using Entries = std::map<std::string, std::string>;
  // Gets the whole map: when the store is first reached, and then within a
  // second of each change.
  using OnChange = absl::AnyInvocable<void(const Entries&)>;
  // OK once the store has the write and OnChange has shown it. After
  // UNAVAILABLE the write may or may not take effect.
  using Done = absl::AnyInvocable<void(absl::Status) &&>;

  // Past this many keys, Set of a new one is RESOURCE_EXHAUSTED.
  static constexpr size_t kMaxEntries = 10'000;

  // Maps of different `name` are apart.
  SharedMap(EventLoop& loop, RedisConfig config, const std::string& name, OnChange on_change);
  ~SharedMap();

  void Set(const std::string& key, const std::string& value, Done done);
  // Erasing an absent key succeeds.
  void Erase(const std::string& key, Done done);

 private:
  class Replica;
  std::unique_ptr<Replica> replica_;
};

}  // namespace penstock
