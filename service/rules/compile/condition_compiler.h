#pragma once

#include <span>
#include <vector>

#include "service/rules/match/conditions.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Compiles a `when` or an `unless`, and adds its terms to the model's vocabulary. The model must
// already have its plans.
std::vector<Condition> CompileConditions(std::span<const ConditionSpec> specs, PolicyModel& model,
                                         Diagnostics& diagnostics);

// Compiles a `per`.
std::vector<Dimension> CompileDimensions(std::span<const Text> names, Diagnostics& diagnostics);

}  // namespace penstock
