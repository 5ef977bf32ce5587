#pragma once

#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "service/algorithms/schedule.h"

// The IANA time zones. They are compiled into the program, so every host has the same ones. Any
// thread may call these.
namespace penstock {

// Also loads the zone, so that no decision has to.
std::optional<ZoneId> FindZone(std::string_view name);

// Returns the name of the zone that `name` most resembles, with or without its region.
std::string_view NearestZoneName(std::string_view name,
                                 size_t (*distance)(std::string_view, std::string_view));

// For both, an id that this release does not know is UTC.
std::string_view ZoneName(ZoneId id);
absl::TimeZone TimeZoneOf(ZoneId id);

}  // namespace penstock
