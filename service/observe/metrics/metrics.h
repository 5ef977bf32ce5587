#pragma once

#include "service/observe/metrics/counters.h"
#include "service/observe/metrics/exposition.h"
#include "service/observe/rules_status.h"

namespace penstock {

// Writes the metrics of decisions and reloads. Labels come from the rules in force, never from a
// call, except the bounded values that a descriptor file asks for.
void WriteMetrics(const RulesStatus& status, const AllCounters& counters, Exposition& out);

// Writes envoyproxy/ratelimit's metrics, if a descriptor file is loaded.
void WriteRatelimitMetrics(const RulesStatus& status, const AllCounters& counters, Exposition& out);

}  // namespace penstock
