#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

// The lines of the state files that hold overrides or keys. Each has a checksum of its own, so
// damage to one loses no other, and a later line for a key replaces an earlier one.
namespace penstock {

// An empty value erases the key. No key may have a tab, and no key or value a newline.
std::string OverrideLine(std::string_view key, std::string_view value);

// Visits each line of `text` whose checksum holds. Returns how many other lines have an entry.
int VisitOverrideLines(std::string_view text,
                       absl::FunctionRef<void(std::string_view key, std::string_view value)> visit);

// Applies each line of `text` to `entries`, and returns the same.
int ReadOverrideLines(std::string_view text, std::map<std::string, std::string>& entries);

}  // namespace penstock
