#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "service/rules/match/rule_set.h"

namespace penstock {

inline constexpr size_t kMostFreshLimitLines = 20;

// Returns a line for each limit that starts with nothing used when `after` replaces `before`,
// because its rule had no limit of that algorithm and period. After kMostFreshLimitLines, one more
// line counts the rest.
std::vector<std::string> DescribeFreshLimits(const RuleSet& before, const RuleSet& after);

}  // namespace penstock
