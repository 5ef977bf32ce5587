#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "service/algorithms/limit.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/limit_spec.h"

namespace penstock {

std::vector<Limit> CompileLimits(const LimitListSpec& spec, Diagnostics& diagnostics);

// Copies all settings but the algorithm into `limit`, and checks the result. An error in the limit
// as a whole is reported at `line`.
void CompleteLimit(const LimitSettings& settings, uint32_t line, Limit& limit,
                   Diagnostics& diagnostics);

// Fails if any setting is given. `context` ends the message.
void RefuseSettings(const LimitSettings& settings, std::string_view context,
                    Diagnostics& diagnostics);

}  // namespace penstock
