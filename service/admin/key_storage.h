#pragma once

#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/state/state_dir.h"
#include "service/store/redis/config.h"
#include "service/store/redis/map_entry.h"

namespace penstock {

// Where the key table's pages outlast the process: a map whose values may have any bytes. Both
// kinds use one file of the state directory, so adding or removing a shared store keeps the keys.
class KeyStorage {
 public:
  // Runs on any thread, but never on two at once.
  using OnChange = absl::AnyInvocable<void(const MapEntries&)>;

  virtual ~KeyStorage() = default;

  // Shows `on_change` what the state directory has, and from then on each change. Call it once.
  virtual absl::Status Open(OnChange on_change) = 0;

  // Waits for what the shared store has, if it answers.
  virtual void AwaitStore() {}

  // OK once the writes are stored and OnChange has shown them, and every change that came before.
  // A failure may leave the first few. One thread at a time.
  virtual absl::Status Write(MapWrites writes) = 0;
};

// `directory` may be null. It and `clock` must outlive the storage.
std::unique_ptr<KeyStorage> LocalKeyStorage(const StateDir* directory, const Clock& clock);
std::unique_ptr<KeyStorage> SharedKeyStorage(RedisConfig config, const StateDir* directory,
                                             const Clock& clock);

}  // namespace penstock
