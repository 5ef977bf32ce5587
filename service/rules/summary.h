#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "service/algorithms/limit.h"
#include "service/rules/rule.h"

// Loaded rules as text for people. None of it has a key from a policy.
namespace penstock {

struct RuleSummary {
  const Rule* rule = nullptr;
  // "600/minute, burst 1200", "the key's plan", "unlimited".
  std::string limit;
  // "key, ip". Empty for one bucket that all share.
  std::string per;
  // "when endpoint is GET /v1/links unless plan is pro". May be empty.
  std::string conditions;
  // "shadow, count_refused". May be empty.
  std::string flags;

  // "600/minute per key when plan is pro (shadow)".
  std::string Line() const;
};

// Limits that a rule can apply. The views point into the rule set.
struct RuleLimits {
  const Rule* rule = nullptr;
  // Where the rule has `limit: plan`, whose they are: "plan pro" or "listed keys". Otherwise empty.
  std::string holder;
  std::span<const Limit> limits;
};

struct PlanSummary {
  std::string name;
  std::string limit;
  // How many listed keys are on it.
  size_t keys = 0;
  bool is_default = false;
};

// In file order. A descriptor file has rules only.
struct DomainSummary {
  std::vector<RuleSummary> rules;
  std::vector<PlanSummary> plans;
  size_t keys = 0;
};

}  // namespace penstock
