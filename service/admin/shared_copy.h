#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/state/state_dir.h"
#include "service/store/redis/map_entry.h"

namespace penstock {

// The state file that holds a fleet's overrides as this instance last knew them. A change adds a
// line to it, and the file is rewritten when it has doubled.
class SharedCopyFile {
 public:
  // `directory` must outlive it.
  explicit SharedCopyFile(const StateDir& directory) : directory_(directory) {}

  // Returns the saved entries. With a `fleet`, which must be the same name as when they were saved,
  // returns none of another fleet's. Fails if the file is of a later version.
  absl::StatusOr<MapEntries> Load(const std::optional<std::string>& fleet);

  // `all` already includes `changed`.
  absl::Status Save(const MapEntries& changed, const MapEntries& all);
  absl::Status SaveAll(const MapEntries& all);

  void Remove() const;

 private:
  const StateDir& directory_;
  std::string fleet_;
  // How many lines may be added before a rewrite. Zero if the file is absent or lacks a change.
  size_t room_ = 0;
};

}  // namespace penstock
