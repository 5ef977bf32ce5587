#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/algorithms/limit.h"
#include "service/base/digest.h"
#include "service/base/time.h"

namespace penstock {

// An operator's change to one key, which beats the policy's `keys`.
struct Override {
  enum class Kind : uint8_t { kPlan, kLimits, kBan };

  Kind kind = Kind::kBan;
  // kPlan only. If the policy no longer has it, the override has no effect.
  std::string plan;
  // kLimits only: in place of the plan's. Empty means unlimited.
  std::vector<Limit> limits;
  // On the wall clock.
  Micros expires_at = kNever;
  std::string reason;
};

using KeyOverrides = absl::flat_hash_map<Digest, Override>;

// By domain. Immutable once published.
using Overrides = absl::flat_hash_map<std::string, KeyOverrides>;

}  // namespace penstock
