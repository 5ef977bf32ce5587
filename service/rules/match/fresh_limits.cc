#include "service/rules/match/fresh_limits.h"

#include <algorithm>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "service/algorithms/bucket_name.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// The part of a bucket's id that comes from its limit.
using BucketKind = Digest;

BucketKind KindOf(const Limit& limit) { return BucketName(0, Digest(), limit); }

// By RuleLimits::holder.
using KindsByHolder = absl::flat_hash_map<std::string, absl::flat_hash_set<BucketKind>>;

// Whether the callers of `holder` already had such a bucket. For a new holder, any other may have.
bool HadBucket(const KindsByHolder& before, const std::string& holder, const BucketKind& kind) {
  if (const auto same = before.find(holder); same != before.end())
    return same->second.contains(kind);
  return std::ranges::any_of(before,
                             [&](const auto& other) { return other.second.contains(kind); });
}

}  // namespace

std::vector<std::string> DescribeFreshLimits(const RuleSet& before, const RuleSet& after) {
  absl::flat_hash_map<uint64_t, KindsByHolder> old_rules;
  for (const Domain& domain : before.domains()) {
    for (const auto& [rule, holder, limits] : domain.AllLimits()) {
      auto& kinds = old_rules[rule->id][holder];
      for (const Limit& limit : limits) kinds.insert(KindOf(limit));
    }
  }
  std::vector<std::string> lines;
  size_t count = 0;
  for (const Domain& domain : after.domains()) {
    for (const auto& [rule, holder, limits] : domain.AllLimits()) {
      const auto old = old_rules.find(rule->id);
      if (old == old_rules.end()) continue;
      for (const Limit& limit : limits) {
        if (HadBucket(old->second, holder, KindOf(limit)) || ++count > kMostFreshLimitLines)
          continue;
        lines.push_back(absl::StrCat(
            "A limit starts afresh, with a new period or algorithm: ", DescribeLimit(limit),
            holder.empty() ? "" : " of ", holder, " in rule ", Quoted(rule->name), " of domain ",
            Quoted(domain.name)));
      }
    }
  }
  if (count > lines.size())
    lines.push_back(absl::StrCat(count - lines.size(), " more limits start afresh"));
  return lines;
}

}  // namespace penstock
