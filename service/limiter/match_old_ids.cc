// Adds the ids that release 1 gave a request's buckets. It runs only after an upgrade, for as long
// as such buckets may be left: see upgrade/bucket_names_v1.h.

#include <algorithm>
#include <vector>

#include "service/limiter/matcher.h"

namespace penstock {

void Matcher::AddOldIds(const Policy& policy, const Call& call, Charges& charges) const {
  std::vector<Digest> ids;
  for (size_t i = 0; i < charges.list.size(); ++i) {
    const Rule& rule = *charges.rules[i];
    const Limit& limit = charges.list[i].limit;
    if (charges.sandbox || !may_adopt_(limit)) continue;
    // The list may have been longer then.
    const auto lanes = NeedsGrant(limit) ? 1 : std::ranges::count(charges.rules, &rule) + 3;
    ids.clear();
    policy.ReleasedDigests(call, config_->OverridesOf(*charges.domain), clock_, rule,
                           static_cast<int>(lanes), ids);
    for (const Digest& id : ids) {
      charges.old_ids.push_back(
          {.charge = i,
           .id = NeedsGrant(limit) ? DigestOf({.rule_id = rule.id, .bucket = id}) : id});
    }
  }
}

void Matcher::AddOldIdOfLast(const Digest& id, Charges& charges) const {
  if (!may_adopt_(charges.list.back().limit)) return;
  charges.old_ids.push_back({.charge = charges.list.size() - 1, .id = id});
}

}  // namespace penstock
