#pragma once

#include "service/observe/metrics/counters.h"
#include "service/observe/metrics/exposition.h"
#include "service/observe/rules_status.h"

namespace penstock {

// The metrics of decisions and reloads. Labels come from the rules in force, never from a call,
// except the bounded values that a descriptor file asks for.
void WriteMetrics(const RulesStatus& status, const Tallies& tallies, Exposition& out);

// envoyproxy/ratelimit's names, if a descriptor file is loaded.
void WriteReferenceMetrics(const RulesStatus& status, const Tallies& tallies, Exposition& out);

}  // namespace penstock
