#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace penstock {

// A route in Penstock's own syntax.
struct PlainRoute {
  // Each parameter is written "*".
  std::string path;
  // Whether the route also covers every path below `path`.
  bool open_ended = false;
  // Whether a parameter in braces, such as {p:path}, made the route open-ended.
  bool ends_in_braces = false;
};

// Reads a path as the usual web frameworks write their routes. A route that Penstock would match
// differently from its framework is an error, whose message gives a spelling that works.
absl::StatusOr<PlainRoute> ReadRoute(std::string_view path);

// Whether `text` starts as a regular expression does.
bool StartsLikeRegex(std::string_view text);

}  // namespace penstock
