#pragma once

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace penstock {

// The key in a header's value: what follows "Bearer", in any letter case and
// spacing, or else the whole value.
inline std::string_view BearerToken(std::string_view value) {
  constexpr std::string_view kScheme = "bearer";
  value = absl::StripAsciiWhitespace(value);
  if (value.size() > kScheme.size() && absl::ascii_isblank(value[kScheme.size()]) &&
      absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::StripLeadingAsciiWhitespace(value.substr(kScheme.size()));
  }
  return value;
}

}  // namespace penstock
