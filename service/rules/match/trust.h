#pragma once

#include "service/rules/call.h"
#include "service/rules/match/policy_model.h"

namespace penstock {

// Gives `caller` the plan, workspace and anchor in the call's attributes, as far as the policy
// trusts them, and notes those that it ignores. `caller` then points into the call.
void ApplyVouched(const PolicyModel& model, const Call& call, Caller& caller);

}  // namespace penstock
