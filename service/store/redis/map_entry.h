#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/base/shared_text.h"

namespace penstock {

// The last write to one key of a SharedMap.
struct MapEntry {
  // Returns nothing unless `text` is what Encode gives.
  static std::optional<MapEntry> Decode(std::string_view text);
  // The stamp in 16 digits, then '+' and the value, or '-' for an erasure.
  std::string Encode() const;

  friend bool operator==(const MapEntry&, const MapEntry&) = default;

  // Orders the writes. It is the writer's wall time in microseconds, or more if that is needed to
  // come after every write that the writer knew of.
  int64_t stamp = 0;
  // Nothing if the key was erased.
  std::optional<SharedText> value;
};

using MapEntries = std::map<std::string, MapEntry>;

// Keys and their new values, in the order of writing. No value erases the key.
using MapWrites = std::vector<std::pair<std::string, std::optional<SharedText>>>;

}  // namespace penstock
