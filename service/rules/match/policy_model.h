#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "service/algorithms/limit.h"
#include "service/base/digest.h"
#include "service/rules/call.h"
#include "service/rules/header_options.h"
#include "service/rules/match/conditions.h"
#include "service/rules/match/rule_index.h"
#include "service/rules/rule.h"
#include "service/rules/summary.h"

// A compiled policy, which CompilePolicy writes and Policy reads.
namespace penstock {

// One of the things that a rule counts by.
struct Dimension {
  // Bucket ids take dimensions in this order; never change it.
  enum class Kind : uint8_t { kKey, kWorkspace, kIp, kEndpoint, kMethod, kPlan, kAttribute };

  Kind kind = Kind::kKey;
  std::string name;

  friend auto operator<=>(const Dimension&, const Dimension&) = default;
};

// Short lists are inline: among thousands of rules, each pointer is a cache miss.
struct PolicyRule : Rule {
  // `per` is sorted, so that its order in the file does not change the bucket.
  absl::InlinedVector<Dimension, 1> per;
  // The condition that is fastest to test comes first.
  absl::InlinedVector<Condition, 1> when;
  std::vector<Condition> unless;
  // Empty if the rule is unlimited or takes its rates from the plan. With `concurrent: plan.NAME`,
  // a limit that has the rule's lease and the most slots of any plan.
  absl::InlinedVector<Limit, 1> limits;
  bool follows_plan = false;
  // The NAME of `plan.NAME`, and its place in each plan's named limits. Empty for `limit: plan`.
  std::string plan_limit;
  uint32_t plan_limit_place = 0;
  int ipv6_prefix = 0;

  std::span<const Limit> LimitsFor(const Caller& caller) const {
    if (!follows_plan) return limits;
    if (plan_limit.empty()) return caller.limits;
    for (const auto overridden : {caller.own_named_limits, caller.workspace_named_limits}) {
      for (const NamedLimit& own : overridden) {
        // A reload may have changed the name from rates to slots, or back.
        const bool fits = own.limits.empty() || IsSlot(own.limits.front()) == !limits.empty();
        if (own.name == plan_limit && fits) return own.limits;
      }
    }
    return caller.named_limits[plan_limit_place].limits;
  }
};

// The limit of the built-in rules.
inline constexpr Limit kZeroLimit = {.count = 0};

struct Plan {
  std::string name;
  std::vector<Limit> limits;
  // First the names that rules use, in the order of PolicyModel::limit_names.
  std::vector<NamedLimit> named;
  // How many listed keys are on it.
  size_t keys = 0;
};

inline void SetPlan(const Plan& plan, Source source, Caller& caller) {
  caller.plan = plan.name;
  caller.plan_source = source;
  caller.named_limits = plan.named;
  // A key's own limits stand in for those of whatever plan it has, unless an operator moves it.
  if (!caller.has_own_limits || source == Source::kOverride) caller.limits = plan.limits;
}

// What a policy does with one of kVouchedAttributes.
enum class Trust : uint8_t {
  kIgnored,
  // It is not trusted, but rules name it as a custom attribute.
  kCustom,
  kTrusted,
};

// The entries of `exempt` or `costs`, in file order.
struct ConditionList {
  std::vector<std::vector<Condition>> entries;
  RuleIndex index;
};

// An entry of `keys`. Together with its digest it fills half a cache line.
struct ListedKey {
  static constexpr size_t kLongestName = UINT8_MAX;
  static constexpr size_t kMostPlans = UINT16_MAX;

  // Places in PolicyModel::names.
  uint32_t workspace = 0;
  uint32_t label = 0;
  // A place in PolicyModel::own_limits, counted from 1; zero if it has none.
  uint32_t own_limits = 0;
  uint16_t plan = 0;
  uint8_t workspace_size = 0;
  uint8_t label_size = 0;
};

struct PolicyModel {
  std::vector<PolicyRule> rules;
  RuleIndex index;
  Vocabulary vocabulary;

  // The first plan has no name and no limit. It is the plan of a key that has none.
  std::vector<Plan> plans = std::vector<Plan>(1);
  absl::flat_hash_map<std::string, uint16_t> plan_places;
  uint16_t default_plan = 0;
  std::vector<LimitName> limit_names;

  // Indexed by VouchedAttribute.
  std::array<Trust, kVouchedAttributes.size()> trust{};
  std::vector<TrustedHeader> trusted_headers;
  ConditionList exempt;
  ConditionList costs;
  // The price of each entry of `costs`.
  std::vector<uint64_t> prices;

  absl::flat_hash_map<Digest, ListedKey> keys;
  // Whether the policy writes any key as "sha256:<hex>".
  bool has_key_digests = false;
  // The billing anchors of listed keys: by workspace, and by key for those that have no workspace.
  absl::flat_hash_map<std::string, BillingAnchor> workspace_anchors;
  absl::flat_hash_map<Digest, BillingAnchor> key_anchors;
  // The keys' workspaces and labels, end to end.
  std::string names;
  std::vector<std::vector<Limit>> own_limits;

  absl::flat_hash_set<std::string> meters;
  // Those among them with a rule that has no `reserve`.
  absl::flat_hash_set<std::string> unreserved_meters;
  // Places in `rules` of the rules that make grants: ascending, and by id.
  std::vector<uint32_t> lease_rules;
  absl::flat_hash_map<uint64_t, uint32_t> lease_rules_by_id;

  // Built-in rules that refuse every call they get.
  Rule ban;
  Rule ambiguity;
  std::string key_header = "authorization";
  HeaderOptions headers;
  int ipv6_prefix = 64;

  // Returns the built-in rule that takes the place of all others for this caller, or null.
  const Rule* RefusalOf(const Caller& caller) const {
    if (caller.banned) return &ban;
    return caller.ambiguous ? &ambiguity : nullptr;
  }

  std::vector<std::string_view> PlanNames() const {
    std::vector<std::string_view> plan_names;
    for (size_t i = 1; i < plans.size(); ++i) plan_names.emplace_back(plans[i].name);
    return plan_names;
  }
  std::string_view Label(const ListedKey& key) const {
    return std::string_view(names).substr(key.label, key.label_size);
  }
  std::string_view Workspace(const ListedKey& key) const {
    return std::string_view(names).substr(key.workspace, key.workspace_size);
  }
};

}  // namespace penstock
