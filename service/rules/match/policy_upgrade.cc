// The part of Policy that names buckets as the first release did.

#include <algorithm>

#include "service/rules/api_key.h"
#include "service/rules/match/buckets.h"
#include "service/rules/match/call_facts.h"
#include "service/rules/match/policy.h"
#include "service/rules/match/policy_model.h"

namespace penstock {
namespace {

bool CountsByAddress(const PolicyRule& rule, const Caller& caller) {
  using enum Dimension::Kind;
  return std::ranges::any_of(rule.per, [&](const Dimension& each) {
    return each.kind == kIp || (!caller.key && (each.kind == kKey || each.kind == kWorkspace));
  });
}

// Whether the rule's IPv6 prefix put all clients of one NAT64 gateway in one bucket.
bool SharedWithStrangers(const PolicyModel& model, const PolicyRule& rule, CallFacts& facts) {
  const std::optional<Address>& address = facts.address();
  if (!address || !CountsByAddress(rule, facts.caller())) return false;
  const auto& prefixes = model.vocabulary.nat64_prefixes;
  const Address client = UndoNat64(*address, prefixes);
  return client != *address && client != UndoNat64(address->Prefix(rule.ipv6_prefix), prefixes);
}

}  // namespace

void Policy::ReleasedDigests(const Call& call, const KeyOverrides* overrides, const Clock& clock,
                             const Rule& rule, int lanes, std::vector<Digest>& ids) const {
  if (&rule == &model_->ban || &rule == &model_->ambiguity) return;
  const auto& own = static_cast<const PolicyRule&>(rule);
  Caller caller = Identify(call, overrides, clock);
  if (const std::string_view key = WithoutBearer(call.key); !key.empty()) {
    caller.key = Digest::Of(key);
  }
  thread_local CallFacts::Scratch scratch;
  CallFacts facts(model_->vocabulary, call, caller, scratch);
  facts.ReadAsReleased();
  if (MissingDimension(own, facts) != nullptr || SharedWithStrangers(*model_, own, facts)) return;
  for (int lane = 0; lane < lanes; ++lane) {
    ids.push_back(BucketId(own, static_cast<uint8_t>(lane), facts));
  }
}

}  // namespace penstock
