#include "service/rules/compile/plan_compiler.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "service/rules/api_key.h"
#include "service/rules/compile/limit_compiler.h"
#include "service/rules/compile/named_limits.h"
#include "service/rules/compile/schedule_compiler.h"
#include "service/rules/limit_syntax.h"

namespace penstock {
namespace {

class KeyCompiler {
 public:
  KeyCompiler(PolicyModel& model, Diagnostics& diagnostics)
      : model_(model), diagnostics_(diagnostics) {}

  void Add(const KeySpec& spec) {
    ListedKey key = {.plan = model_.default_plan};
    if (!spec.plan.empty())
      key.plan = FindPlan(spec.plan, model_, diagnostics_, Secrecy::kMayBeKey);
    KeepName(spec.workspace, "workspace", key.workspace, key.workspace_size);
    KeepName(spec.label, "label", key.label, key.label_size);
    if (spec.limits) key.own_limits = KeepLimits(CompileLimits(*spec.limits, diagnostics_));

    const Digest digest = CompileKey(spec.key, model_, diagnostics_);
    if (absl::StrContains(spec.key.text, ' ')) with_scheme_.insert(digest);
    if (model_.keys.emplace(digest, key).second) {
      ++model_.plans[key.plan].keys;
      CompileAnchor(spec, digest, model_, diagnostics_);
    } else if (with_scheme_.contains(digest)) {
      diagnostics_.Warn(spec.key.line,
                        "this is another spelling of an earlier key, whose entry counts");
    } else {
      diagnostics_.Fail(spec.key.line, "this key is listed twice, as text or as its digest");
    }
  }

 private:
  void KeepName(const Text& name, std::string_view field, uint32_t& place, uint8_t& size) {
    if (name.text.size() > ListedKey::kLongestName) {
      diagnostics_.Fail(name.line,
                        absl::StrCat(field, " is over ", ListedKey::kLongestName, " bytes"));
      return;
    }
    place = static_cast<uint32_t>(model_.names.size());
    size = static_cast<uint8_t>(name.text.size());
    model_.names.append(name.text);
  }

  // Keys with equal limits share one copy.
  uint32_t KeepLimits(std::vector<Limit> limits) {
    uint32_t& place = own_limits_[DescribeLimits(limits)];
    if (place == 0) {
      model_.own_limits.push_back(std::move(limits));
      place = static_cast<uint32_t>(model_.own_limits.size());
    }
    return place;
  }

  PolicyModel& model_;
  Diagnostics& diagnostics_;
  absl::flat_hash_map<std::string, uint32_t> own_limits_;
  // Keys that were written with a scheme, such as "Token k".
  absl::flat_hash_set<Digest> with_scheme_;
};

}  // namespace

void CompilePlansAndKeys(const PolicySpec& spec, PolicyModel& model, Diagnostics& diagnostics) {
  if (spec.plans.size() > ListedKey::kMostPlans) {
    diagnostics.Fail(spec.plans_line, absl::StrCat("more than ", ListedKey::kMostPlans, " plans"));
    return;
  }
  for (const PlanSpec& plan : spec.plans) {
    model.plan_places[plan.name.text] = static_cast<uint16_t>(model.plans.size());
    model.plans.push_back(
        {.name = std::string(plan.name.text),
         .limits = CompileLimits(plan.limits.value_or(LimitListSpec()), diagnostics),
         .named = CompileNamedLimits(plan, diagnostics)});
  }
  if (!spec.default_plan.empty())
    model.default_plan = FindPlan(spec.default_plan, model, diagnostics);
  if (!spec.keys.for_each) return;
  model.keys.reserve(spec.keys.size);
  KeyCompiler keys(model, diagnostics);
  spec.keys.for_each([&keys](const KeySpec& key) { keys.Add(key); });
  model.names.shrink_to_fit();
}

Digest CompileKey(const Text& key, PolicyModel& model, Diagnostics& diagnostics) {
  // Pasted along with a key, these would quietly leave the real one unlisted.
  if (absl::StrContains(key.text, "\u00a0") || absl::StrContains(key.text, "\u200b")) {
    diagnostics.Fail(key.line, "this key has a no-break or zero-width space in it");
  }
  model.has_key_digests |= IsKeyDigest(key.text);
  return diagnostics.Parse(key, ParseKey);
}

uint16_t FindPlan(const Text& name, const PolicyModel& model, Diagnostics& diagnostics,
                  Secrecy secrecy) {
  const auto place = model.plan_places.find(name.text);
  if (place != model.plan_places.end()) return place->second;
  if (diagnostics.ok()) diagnostics.FailUnknown(name, "plan", model.PlanNames(), secrecy);
  return 0;
}

}  // namespace penstock
