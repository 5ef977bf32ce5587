#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/state/state_dir.h"
#include "service/store/redis/config.h"

namespace penstock {

// Where overrides outlast the process: a map of strings. No key has a tab, and no
// key or value a newline.
class OverrideStorage {
 public:
  using Entries = std::map<std::string, std::string>;
  // An absent value erases.
  using Changes = std::map<std::string, std::optional<std::string>>;
  // Gets the whole map, on any thread but never on two at once.
  using OnChange = absl::AnyInvocable<void(const Entries&)>;

  virtual ~OverrideStorage() = default;

  // Shows `on_change` what is stored, now and after each change. Call it once.
  virtual absl::Status Open(OnChange on_change) = 0;

  // OK once the changes are stored and OnChange has shown them. One thread at a time.
  virtual absl::Status Write(const Changes& changes) = 0;
};

// In a file of `directory`, which must outlive it, or only in memory if that is
// null. A damaged file loses only its damaged entries; one of a later version fails Open.
std::unique_ptr<OverrideStorage> LocalOverrideStorage(const StateDir* directory);

// In the shared store, where other instances change it too. Open waits a moment
// for the store, and does not fail without it.
std::unique_ptr<OverrideStorage> SharedOverrideStorage(RedisConfig config);

}  // namespace penstock
