#pragma once

#include <memory>

#include "service/rules/grant_terms.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Checks `reserve`, `count_status`, `clear_status`, `penalty` and a rate's `lease`. Returns null if
// the rule has none of them. `rule` has its dimensions and its meter.
std::shared_ptr<const GrantTerms> CompileTerms(const RuleSpec& spec, const PolicyRule& rule,
                                               Diagnostics& diagnostics);

}  // namespace penstock
