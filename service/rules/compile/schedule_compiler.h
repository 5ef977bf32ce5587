#pragma once

#include "service/algorithms/schedule.h"
#include "service/base/digest.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Returns `otherwise` if no name is written.
ZoneId CompileZone(const Text& name, ZoneId otherwise, Diagnostics& diagnostics);

// Gives a rule that has its `per` and its limits its zone, and says whether it follows anchors.
void CompileSchedule(const RuleSpec& spec, ZoneId file_zone, PolicyRule& rule,
                     Diagnostics& diagnostics);

// Keeps the billing anchor of a listed key, if it has one. Fails if its workspace has another.
void CompileAnchor(const KeySpec& spec, const Digest& key, PolicyModel& model,
                   Diagnostics& diagnostics);

}  // namespace penstock
