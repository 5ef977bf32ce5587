#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace penstock {

using Environment = std::map<std::string, std::string, std::less<>>;

struct RatelimitTranslation {
  // The PENSTOCK_* variables of `serve` to add. None of them is already set.
  Environment variables;
  // One sentence for each variable that is set and has no effect.
  std::vector<std::string> warnings;
};

// Says how `serve` does what envoyproxy/ratelimit would do in `environment`. Fails, naming each
// variable at fault, if one is malformed or it would be unsafe to ignore.
absl::StatusOr<RatelimitTranslation> TranslateRatelimitEnvironment(const Environment& environment);

// Translates the process's own environment in place, and prints the warnings or the error to
// standard error. Call it before any thread starts.
bool AdoptRatelimitEnvironment();

}  // namespace penstock
