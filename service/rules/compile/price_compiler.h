#pragma once

#include <cstdint>

#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

uint64_t CompileCost(const Text& cost, Diagnostics& diagnostics);

// Compiles `exempt` and `costs`.
void CompilePrices(const PolicySpec& spec, PolicyModel& model, Diagnostics& diagnostics);

}  // namespace penstock
