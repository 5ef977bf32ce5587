#pragma once

#include <span>
#include <vector>

#include "service/algorithms/limit.h"
#include "service/rules/call.h"
#include "service/rules/rule.h"

namespace penstock {

// Returns where the windows of one of the rule's limits begin for this caller.
inline Schedule ScheduleOf(const Limit& limit, const Rule& rule, const Caller& caller) {
  if (!TakesSchedule(limit)) return {};
  const bool is_anchored = rule.follows_anchor && (limit.calendar == Calendar::kMonth ||
                                                   limit.calendar == Calendar::kYear);
  return {.zone = rule.zone, .anchor = is_anchored ? caller.billing_anchor : BillingAnchor()};
}

inline std::vector<Limit> WithSchedules(std::span<const Limit> limits, const Rule& rule,
                                        const Caller& caller) {
  std::vector<Limit> scheduled(limits.begin(), limits.end());
  for (Limit& limit : scheduled) limit.schedule = ScheduleOf(limit, rule, caller);
  return scheduled;
}

}  // namespace penstock
