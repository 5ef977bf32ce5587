#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/tools/cli/flags.h"
#include "service/tools/simulate/comparison.h"

namespace penstock {

// The flags of `simulate` that describe made-up traffic.
struct PatternFlags {
  void Declare(Flags& flags);

  bool any() const {
    return kind || rate || volley > 0 || duration || !keys.empty() || !ip.empty() ||
           !endpoint.empty() || !named.empty() || cost > 0;
  }

  // The result points into this.
  absl::StatusOr<Pattern> Make();

  std::optional<Pattern::Kind> kind;
  std::optional<Rate> rate;
  int64_t volley = 0;
  std::optional<Micros> duration;
  std::vector<std::string> keys;
  std::string ip;
  std::string endpoint;
  std::vector<NamedValue> named;
  int64_t cost = 0;
  std::vector<Attribute> attributes;
};

// "2 callers at a steady 12/second for 5m".
std::string Describe(const Pattern& pattern);

}  // namespace penstock
