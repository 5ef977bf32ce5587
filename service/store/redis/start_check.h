#pragma once

#include "absl/status/status.h"
#include "service/store/redis/config.h"

namespace penstock {

// Looks at what stands behind a plain URL, and blocks for a moment to do so. Corrects the topology
// in `config` if the store has hash slots, and fails if no count could be exact there.
//
// A store that is down or slow passes, because an instance must start without it. Each Router
// makes the same checks when it connects.
absl::Status CheckStoreAtStart(RedisConfig& config);

}  // namespace penstock
