#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"
#include "service/store/redis/map_entry.h"

namespace penstock {

// A map of strings that every instance on one store sees alike. Each instance holds a whole
// copy, and asks the store four times a second for what has changed.
//
// The last write to a key wins. If the store loses writes, by restarting empty or failing over, the
// copies put them back. An erasure is a write too, so an old copy cannot undo it. The latest
// kMaxEntries erasures are always remembered. A copy that is older than those gives up the entries
// that the store lacks.
//
// It belongs to the thread of its loop, where every callback runs, never inline. Destroying it
// drops the callbacks that are still due.
class SharedMap {
 public:
  struct Callbacks {
    // Gets the entries that have just changed in the copy. It runs only when the copy has caught
    // up, so it never sees a write without those that came before it.
    absl::AnyInvocable<void(const MapEntries& changed)> on_change;
    // Runs after each exchange that leaves the copy and the store alike, and after each failure.
    absl::AnyInvocable<void(const absl::Status&)> on_sync;
  };
  // Gets OK once the store has the write and on_change has shown it. After UNAVAILABLE the write
  // may or may not take effect.
  using Done = absl::AnyInvocable<void(absl::Status) &&>;

  // The default of `max_entries`, past which writing a new key is RESOURCE_EXHAUSTED.
  static constexpr size_t kMaxEntries = 10'000;

  // Maps of different `name` are apart. `copy` is what entries() gave in an earlier run, if any.
  SharedMap(EventLoop& loop, RedisConfig config, const std::string& name, const Clock& clock,
            MapEntries copy, Callbacks callbacks, size_t max_entries = kMaxEntries);
  ~SharedMap();

  // No value erases the key, which succeeds even if it is absent. The key "floor" is reserved.
  void Write(std::string key, std::optional<std::string> value, Done done);
  // Makes the writes in order, so a failure may leave the first few. With none, it only catches up.
  void Write(MapWrites writes, Done done);

  // Adds writes that were made elsewhere, each unless the map has a later one or may have forgotten
  // a later erasure. Call it only once on_sync has had OK. It runs on_change inline.
  void Import(const MapEntries& writes);

  // Whether the store has answered, and has more to tell.
  bool is_catching_up() const;

  // The copy, erasures included.
  const MapEntries& entries() const;

 private:
  class Replica;
  std::unique_ptr<Replica> replica_;
};

}  // namespace penstock
