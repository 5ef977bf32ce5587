// The parts of Policy that write for people.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/match/buckets.h"
#include "service/rules/match/call_facts.h"
#include "service/rules/match/policy.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

std::string JoinConditions(std::span<const Condition> conditions) {
  return absl::StrJoin(conditions, " and ", [](std::string* text, const Condition& condition) {
    text->append(condition.text);
  });
}

RuleSummary SummariseRule(const PolicyRule& rule) {
  std::vector<std::string> conditions;
  if (!rule.when.empty()) conditions.push_back("when " + JoinConditions(rule.when));
  if (!rule.unless.empty()) conditions.push_back("unless " + JoinConditions(rule.unless));
  std::vector<std::string> flags;
  if (!rule.meter.empty()) flags.push_back("meter " + rule.meter);
  if (rule.count_refused) flags.emplace_back("count_refused");
  if (rule.shadow) flags.emplace_back("shadow");
  if (rule.local) flags.emplace_back("local");
  const auto add_name = [](std::string* text, const Dimension& per) { text->append(per.name); };
  return {.rule = &rule,
          .limit = rule.follows_plan ? "the key's plan" : DescribeLimits(rule.limits),
          .per = absl::StrJoin(rule.per, ", ", add_name),
          .conditions = absl::StrJoin(conditions, " "),
          .flags = absl::StrJoin(flags, ", ")};
}

std::string Has(std::string_view what, std::string_view value) {
  if (value.empty()) return absl::StrCat("the call has no ", what);
  return absl::StrCat("the call's ", what, " is ", Quoted(value));
}

// What the call has in place of what the condition wants. A query or an attribute
// may hold a secret, so neither is repeated.
std::string WhatItHas(ConditionKind kind, CallFacts& facts) {
  switch (kind) {
    case ConditionKind::kPlan:
      return Has("plan", facts.caller().plan);
    case ConditionKind::kWorkspace:
      return Has("workspace", facts.caller().workspace);
    case ConditionKind::kMethod:
      return Has("method", facts.method());
    case ConditionKind::kIp:
      return Has("ip", facts.call().ip);
    case ConditionKind::kEndpoint:
      if (facts.path().empty()) return Has("endpoint", "");
      if (facts.method().empty()) return Has("path", facts.path()) + ", with no method";
      return Has("endpoint", absl::StrCat(facts.method(), " ", facts.path()));
    default:
      return "that is not so for this call";
  }
}

RuleExplanation ExplainRule(const PolicyRule& rule, CallFacts& facts) {
  const auto no = [&rule](std::string reason) {
    return RuleExplanation{.rule = &rule, .applies = false, .reason = std::move(reason)};
  };
  const Caller& caller = facts.caller();
  if (caller.banned) return no("The ban takes the place of every rule.");
  if (caller.ambiguous) return no("The call is refused before any rule is tried.");
  if (const Condition* unmet = facts.FirstUnmet(rule.when)) {
    return no(absl::StrCat("It applies only when ", unmet->text, "; ",
                           WhatItHas(unmet->kind, facts), "."));
  }
  if (facts.Exempts(rule.unless)) {
    return no(absl::StrCat("The call is exempt, because ", JoinConditions(rule.unless), "."));
  }
  const std::span<const Limit> limits = rule.LimitsFor(caller);
  if (limits.empty()) {
    return no(rule.follows_plan ? "The key is unlimited." : "The rule is unlimited.");
  }
  if (const Dimension* missing = MissingDimension(rule, facts)) {
    return no(absl::StrCat("It counts per ", missing->name, ", which the call does not have."));
  }
  std::string reason = rule.when.empty() ? "It applies to every call"
                                         : "It applies, as " + JoinConditions(rule.when);
  if (rule.when.empty() && !rule.unless.empty()) reason += " that is not exempt";
  return {.rule = &rule, .applies = true, .reason = reason + ".", .limit = DescribeLimits(limits)};
}

}  // namespace

std::vector<RuleExplanation> Policy::Explain(const Call& call, const KeyOverrides* overrides,
                                             const Clock& clock) const {
  const Caller caller = Identify(call, overrides, clock);
  CallFacts::Scratch scratch;
  CallFacts facts(model_->vocabulary, call, caller, scratch);
  std::vector<RuleExplanation> explanations;
  if (const Rule* refusal = model_->RefusalOf(caller)) {
    std::string reason = caller.banned ? "An override bans the key." : "The call has several keys.";
    explanations.push_back({.rule = refusal,
                            .applies = true,
                            .reason = std::move(reason),
                            .limit = DescribeLimit(kZeroLimit)});
  }
  for (const PolicyRule& rule : model_->rules) explanations.push_back(ExplainRule(rule, facts));
  return explanations;
}

std::vector<RuleLimits> Policy::AllLimits() const {
  std::vector<RuleLimits> all;
  for (const PolicyRule& rule : model_->rules) {
    if (!rule.follows_plan) {
      all.push_back({.rule = &rule, .limits = rule.limits});
      continue;
    }
    for (const Plan& plan : model_->plans) all.push_back({&rule, "plan " + plan.name, plan.limits});
    for (const auto& limits : model_->own_limits) all.push_back({&rule, "listed keys", limits});
  }
  return all;
}

DomainSummary Policy::Summarise() const {
  DomainSummary summary = {
      .format = "policy",
      .keys = model_->keys.size(),
      .follows_plans = std::ranges::any_of(model_->rules, &PolicyRule::follows_plan),
      .has_leases = !model_->lease_rules.empty()};
  for (const PolicyRule& rule : model_->rules) summary.rules.push_back(SummariseRule(rule));
  for (size_t i = 1; i < model_->plans.size(); ++i) {
    const Plan& plan = model_->plans[i];
    summary.plans.push_back({.name = plan.name,
                             .limit = DescribeLimits(plan.limits),
                             .keys = plan.keys,
                             .is_default = i == model_->default_plan});
  }
  return summary;
}

}  // namespace penstock
