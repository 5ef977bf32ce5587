#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/state/state_dir.h"
#include "service/store/redis/map_entry.h"

namespace penstock {

// A state file that holds a fleet's map as this instance last knew it. A change adds a line to it,
// and the file is rewritten when it has doubled.
class SharedCopyFile {
 public:
  struct Kind {
    std::string_view file_name;
    // What entries hold, for the log.
    std::string_view content;
    // Whether values may have any bytes. The file then has them in base64.
    bool is_binary = false;
  };
  static constexpr Kind kOverrides = {"shared-overrides", "overrides or bans", false};

  // `directory` must outlive it.
  explicit SharedCopyFile(const StateDir& directory, Kind kind = kOverrides)
      : directory_(directory), kind_(kind) {}

  // Returns the saved entries. With a `fleet`, which must be the same name as when they were saved,
  // returns none of another fleet's. Fails if the file is of a later version.
  absl::StatusOr<MapEntries> Load(const std::optional<std::string>& fleet);

  // Whether what Load found was saved without a fleet.
  bool was_alone() const { return was_alone_; }

  // `all` already includes `changed`.
  absl::Status Save(const MapEntries& changed, const MapEntries& all);
  absl::Status SaveAll(const MapEntries& all);

  void Remove() const;

 private:
  absl::Status AppendLines(const MapEntries& entries, StateDir::Append append) const;
  std::optional<MapEntry> Decode(std::string_view text) const;

  const StateDir& directory_;
  const Kind kind_;
  std::string fleet_;
  bool was_alone_ = false;
  // How many lines may be added before a rewrite. Zero if the file is absent or lacks a change.
  size_t room_ = 0;
};

}  // namespace penstock
