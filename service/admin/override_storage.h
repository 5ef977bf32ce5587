#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/base/clock.h"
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
  // Runs on any thread, but never on two at once.
  using OnChange = absl::AnyInvocable<void(const Changes&)>;

  virtual ~OverrideStorage() = default;

  // Shows `on_change` all that is stored, and from then on each change. Call it once.
  virtual absl::Status Open(OnChange on_change) = 0;

  // OK once the changes are stored and OnChange has shown them. One thread at a time.
  virtual absl::Status Write(const Changes& changes) = 0;
};

inline constexpr std::string_view kLocalOverridesFile = "overrides";

// In a file of `directory`, which must outlive it, or only in memory if that is
// null. A damaged file loses only its damaged entries; one of a later version fails Open.
std::unique_ptr<OverrideStorage> LocalOverrideStorage(const StateDir* directory);

// In the shared store, where other instances change it too. Open waits a moment for the store, and
// does not fail without it. A `directory`, if there is one, keeps a copy for a restart, and any
// overrides that local storage left there move to the store.
std::unique_ptr<OverrideStorage> SharedOverrideStorage(RedisConfig config,
                                                       const StateDir* directory,
                                                       const Clock& clock);

// Moves the copy that shared storage left in `directory`, if any, to local storage.
absl::Status KeepSharedOverridesLocally(const StateDir& directory);

}  // namespace penstock
