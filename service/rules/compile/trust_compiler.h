#pragma once

#include <string>
#include <string_view>

#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Returns the name of a header in lower case. `what` names it in errors.
std::string CompileHeader(const Text& header, std::string_view what, Diagnostics& diagnostics);

// Compiles `trust`. The model must have its rules and conditions by now.
void CompileTrust(const PolicySpec& spec, PolicyModel& model, Diagnostics& diagnostics);

}  // namespace penstock
