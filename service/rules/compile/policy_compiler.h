#pragma once

#include <memory>

#include "service/rules/match/policy.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Returns null after an error.
std::unique_ptr<const Policy> CompilePolicy(const PolicySpec& spec, Diagnostics& diagnostics);

}  // namespace penstock
