#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "service/admin/shared_copy.h"
#include "service/base/clock.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"
#include "service/store/redis/shared_map.h"

namespace penstock {

// A SharedMap with a copy in a file, for threads that may block. It has a thread of its own,
// because showing a change waits for the workers and the disk.
class FleetMap {
 public:
  using OnRead = absl::AnyInvocable<void(const MapEntries&)>;

  struct Options {
    std::string name;
    size_t max_entries = SharedMap::kMaxEntries;
    // What `file` held.
    MapEntries copy;
    // May be null. It must outlive the map.
    SharedCopyFile* file = nullptr;
    // Gets `copy` before the constructor returns, and then each change, on the map's thread.
    OnRead on_change;
    // If set, starts to read entries that an earlier format keeps elsewhere in the store, and
    // returns what must live until it has given them to the callback.
    absl::AnyInvocable<std::shared_ptr<void>(EventLoop&, OnRead)> read_old_format;
  };

  FleetMap(RedisConfig config, const Clock& clock, Options options);
  ~FleetMap();

  // Returns OK once the copy is up to date. Gives up on a store that is silent for `wait`.
  absl::Status AwaitFirstAnswer(absl::Duration wait);

  // As SharedMap::Write.
  absl::Status Write(MapWrites writes);

 private:
  void OnChange(const MapEntries& changed);
  void OnSync(const absl::Status& status);
  void SetStatus(absl::Status status);

  Options options_;
  const absl::Duration timeout_;
  absl::Notification first_answer_;
  EventLoop loop_;

  // These belong to the loop.
  std::optional<SharedMap> map_;
  std::shared_ptr<void> old_format_;
  // Why writes must still wait.
  absl::Status status_ = absl::UnavailableError("the shared store has not answered yet");

  std::thread thread_;
};

// Returns the name under which a copy is saved, so that it is never given to another fleet.
std::string FleetNameOf(const RedisConfig& config);

// A copy is as old as its newest entry. This keeps one that was made without a store from passing
// for out of date.
void MarkAsCurrent(MapEntries& copy, const Clock& clock);

}  // namespace penstock
