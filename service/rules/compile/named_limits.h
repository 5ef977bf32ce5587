#pragma once

#include <cstdint>
#include <vector>

#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

// What rules take from plans: `limit: plan`, `limit: plan.NAME` and `concurrent: plan.NAME`.
namespace penstock {

std::vector<NamedLimit> CompileNamedLimits(const PlanSpec& plan, Diagnostics& diagnostics);

// Makes `rule` follow the plan, and checks that every plan has what it asks for.
void FollowPlan(const PolicySpec& policy, const RuleSpec& spec, PolicyModel& model,
                PolicyRule& rule, Diagnostics& diagnostics);

// Returns the most slots that a plan gives `rule`, and at least one.
int64_t MostSlots(const PolicyModel& model, const PolicyRule& rule);

// Warns of limits in plans and keys that no rule follows.
void WarnOfUnusedLimits(const PolicySpec& policy, const PolicyModel& model,
                        Diagnostics& diagnostics);

}  // namespace penstock
