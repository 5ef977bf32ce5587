#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/algorithms/schedule.h"

namespace penstock {

// Reads a date, an RFC 3339 time or Unix seconds. Drops any fraction of a second. Allocates
// nothing.
std::optional<BillingAnchor> ReadBillingAnchor(std::string_view text);

// The same, with an error that does not quote the text, which may be a key in the wrong column.
absl::StatusOr<BillingAnchor> ParseBillingAnchor(std::string_view text);

// Returns "2027-01-31" or "2027-01-31T09:30:00Z", which parse to the same anchor, or nothing for an
// empty one.
std::string FormatBillingAnchor(BillingAnchor anchor);

}  // namespace penstock
