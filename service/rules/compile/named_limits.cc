#include "service/rules/compile/named_limits.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "service/rules/compile/limit_compiler.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

bool IsWhollyUnlimited(const PlanSpec& plan) {
  return plan.named.empty() && plan.limits && plan.limits->items.empty();
}

// Returns the names in all plans, each once.
std::vector<std::string_view> NamesIn(std::span<const PlanSpec> plans) {
  std::vector<std::string_view> names;
  absl::flat_hash_set<std::string_view> seen;
  for (const PlanSpec& plan : plans) {
    for (const NamedLimitSpec& limit : plan.named) {
      if (seen.insert(limit.name.text).second) names.push_back(limit.name.text);
    }
  }
  return names;
}

void CheckPlanHas(const PlanSpec& plan, const RuleSpec& rule, Diagnostics& diagnostics) {
  const std::string_view name = rule.plan_limit.text;
  const auto found = std::ranges::find_if(
      plan.named, [name](const NamedLimitSpec& limit) { return limit.name.text == name; });
  const std::string user = absl::StrCat("rule ", Quoted(rule.name.text));
  if (found == plan.named.end()) {
    if (IsWhollyUnlimited(plan)) return;
    const auto near = NearestSpelling(name, NamesIn({&plan, 1}));
    diagnostics.Fail(plan.name.line,
                     absl::StrCat("plan ", Quoted(plan.name.text), " has no limit ", Quoted(name),
                                  ", which ", user, " uses; ",
                                  near ? absl::StrCat("is ", Quoted(*near), " misspelt?")
                                       : "add it under limits, where it may be unlimited"));
  } else if (rule.concurrent.empty() && !found->slots.empty()) {
    diagnostics.Fail(found->name.line,
                     absl::StrCat(Quoted(name), " is the limit of ", user,
                                  ", so it needs a period, as in ", found->slots.text, "/day"));
  } else if (!rule.concurrent.empty() && !found->rates.items.empty()) {
    diagnostics.Fail(found->name.line, absl::StrCat(Quoted(name), " is the concurrent of ", user,
                                                    ", so it must be a number or unlimited"));
  }
}

// Puts the named limit at `place` in every plan. A plan that lacks it gets an unlimited one.
void MoveToPlace(std::string_view name, size_t place, PolicyModel& model) {
  for (Plan& plan : model.plans) {
    auto found = std::ranges::find(plan.named, name, &NamedLimit::name);
    if (found == plan.named.end()) found = plan.named.insert(found, {.name = std::string(name)});
    std::swap(*found, plan.named[place]);
  }
}

void CheckPlansHaveOneLimit(const PolicySpec& policy, uint32_t line, Diagnostics& diagnostics) {
  for (const PlanSpec& plan : policy.plans) {
    if (plan.limits || plan.named.empty()) continue;
    diagnostics.Fail(
        line,
        absl::StrCat("plan ", Quoted(plan.name.text), " has only named limits; write limit: plan.",
                     plan.named.front().name.text, ", or give the plan a limit beside them"));
  }
}

}  // namespace

std::vector<NamedLimit> CompileNamedLimits(const PlanSpec& plan, Diagnostics& diagnostics) {
  std::vector<NamedLimit> named;
  for (const auto& [name, slots, rates] : plan.named) {
    named.push_back({.name = std::string(name.text), .limits = CompileLimits(rates, diagnostics)});
    if (slots.empty()) continue;
    // Its bounds are checked by the rule that uses it, which may want a rate instead.
    named.back().limits = {
        {.algorithm = Algorithm::kConcurrency, .count = diagnostics.Parse(slots, ParseCount)}};
  }
  return named;
}

void FollowPlan(const PolicySpec& policy, const RuleSpec& spec, PolicyModel& model,
                PolicyRule& rule, Diagnostics& diagnostics) {
  const bool is_slots = !spec.concurrent.empty();
  const uint32_t line =
      is_slots ? spec.concurrent.line : spec.limits.value_or(LimitListSpec()).line;
  const std::string_view name = spec.plan_limit.text;
  rule.follows_plan = true;
  rule.plan_limit = name;
  if (model.default_plan == 0) {
    diagnostics.Fail(
        line, absl::StrCat(is_slots ? "concurrent" : "limit", ": plan", name.empty() ? "" : ".",
                           name, " needs a default_plan, for keys that are not listed"));
  }
  if (name.empty()) return CheckPlansHaveOneLimit(policy, line, diagnostics);

  const auto known = std::ranges::find(model.limit_names, name, &LimitName::name);
  rule.plan_limit_place = static_cast<uint32_t>(known - model.limit_names.begin());
  if (known != model.limit_names.end()) {
    if (known->is_slots == is_slots) return;
    diagnostics.Fail(line, absl::StrCat(Quoted(name), " is used as both limit and concurrent"));
    return;
  }
  if (const auto names = NamesIn(policy.plans); std::ranges::count(names, name) == 0) {
    diagnostics.FailUnknown(spec.plan_limit, "plan limit", names);
  }
  for (const PlanSpec& plan : policy.plans) CheckPlanHas(plan, spec, diagnostics);
  MoveToPlace(name, rule.plan_limit_place, model);
  model.limit_names.push_back({.name = std::string(name), .is_slots = is_slots});
}

int64_t MostSlots(const PolicyModel& model, const PolicyRule& rule) {
  int64_t most = 1;
  for (const Plan& plan : model.plans) {
    for (const Limit& limit : plan.named[rule.plan_limit_place].limits) {
      most = std::max(most, limit.count);
    }
  }
  return most;
}

void WarnOfUnusedLimits(const PolicySpec& policy, const PolicyModel& model,
                        Diagnostics& diagnostics) {
  for (const std::string_view name : NamesIn(policy.plans)) {
    if (std::ranges::count(model.limit_names, name, &LimitName::name) > 0) continue;
    diagnostics.Warn(policy.plans_line, absl::StrCat("the limit ", Quoted(name),
                                                     " has no effect, because no rule uses it"));
  }
  if (std::ranges::any_of(model.rules, [](const PolicyRule& rule) {
        return rule.follows_plan && rule.plan_limit.empty();
      })) {
    return;
  }
  const bool plans_limit =
      std::ranges::any_of(model.plans, [](const Plan& plan) { return !plan.limits.empty(); });
  if (plans_limit || !model.own_limits.empty()) {
    diagnostics.Warn(plans_limit ? policy.plans_line : policy.keys.line,
                     "these limits have no effect, because no rule has limit: plan");
  }
}

}  // namespace penstock
