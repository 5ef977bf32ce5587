#pragma once

#include <memory>

#include "service/rules/match/rule_set.h"
#include "service/rules/overrides.h"

namespace penstock {

// The rules and overrides that were in force together.
struct Config {
  // Returns the domain's overrides, or null if it has none.
  const KeyOverrides* OverridesOf(const Domain& domain) const {
    if (overrides == nullptr) return nullptr;
    const auto found = overrides->find(domain.name);
    return found == overrides->end() ? nullptr : &found->second;
  }

  std::shared_ptr<const RuleSet> rules;
  // May be null.
  std::shared_ptr<const Overrides> overrides;
};

}  // namespace penstock
