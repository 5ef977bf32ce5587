#pragma once

#include <map>
#include <string>
#include <string_view>

namespace penstock {

// Returns the entries in the body of an overrides file of version 1, which has a line
// "key<tab>value" for each.
std::map<std::string, std::string> ReadOverridesV1(std::string_view body);

}  // namespace penstock
