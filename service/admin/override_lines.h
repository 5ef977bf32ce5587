#pragma once

#include <map>
#include <string>
#include <string_view>

// The lines of the state files that hold overrides. Each has a checksum of its own, so damage to
// one loses no other, and a later line for a key replaces an earlier one.
namespace penstock {

// An empty value erases the key. No key may have a tab, and no key or value a newline.
std::string OverrideLine(std::string_view key, std::string_view value);

// Applies each line of `text` whose checksum holds. Returns how many other lines have an entry.
int ReadOverrideLines(std::string_view text, std::map<std::string, std::string>& entries);

}  // namespace penstock
