#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/numbers.h"
#include "service/base/time.h"
#include "service/rules/call.h"
#include "service/rules/grant_terms.h"

namespace penstock {

// One call of a simulation. It owns none of its text.
struct Request {
  // Since the Unix epoch.
  Micros at{};
  // Where the input has it. Zero for a pattern.
  int64_t line = 0;
  int64_t cost = 1;
  // Whether the input gives `cost`. If not, the policy's `costs` price the call.
  bool has_own_cost = false;
  // How long it holds its slots and reservations, if that is known.
  std::optional<Micros> duration;
  Call call;
  // The HTTP status of its answer. Zero if that is not known.
  int64_t status = 0;
};

// Reads "401", "401.0" or "401 Unauthorized". Returns zero for anything else, and for nginx's 499,
// which says that the client hung up.
inline int64_t ReadStatus(std::string_view text) {
  constexpr int64_t kClientClosed = 499;
  int64_t status = 0;
  if (!absl::SimpleAtoi(text.substr(0, text.find_first_of(". ")), &status)) return 0;
  return status >= kLeastStatus && status <= kMostStatus && status != kClientClosed ? status : 0;
}

}  // namespace penstock
