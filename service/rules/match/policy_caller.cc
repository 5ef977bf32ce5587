// The parts of Policy that find out whose call it is.

#include <algorithm>

#include "service/rules/api_key.h"
#include "service/rules/match/policy.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/match/trust.h"

namespace penstock {
namespace {

const Override* FindOverride(const Digest& key, const KeyOverrides* overrides, const Clock& clock) {
  if (overrides == nullptr) return nullptr;
  const auto found = overrides->find(key);
  if (found == overrides->end()) return nullptr;
  const Micros expiry = found->second.expires_at;
  return expiry == kNever || clock.Now().wall < expiry ? &found->second : nullptr;
}

// Returns the caller as the policy describes it, with no override.
Caller ListedCaller(const PolicyModel& model, const std::optional<Digest>& key) {
  Caller caller = {.key = key};
  SetPlan(model.plans[model.default_plan], Source::kDefault, caller);
  const auto found = key ? model.keys.find(*key) : model.keys.end();
  if (found == model.keys.end()) return caller;
  const ListedKey& listed = found->second;
  caller.listed = true;
  caller.label = model.Label(listed);
  caller.workspace = model.Workspace(listed);
  if (!caller.workspace.empty()) caller.workspace_source = Source::kFile;
  SetPlan(model.plans[listed.plan], Source::kFile, caller);
  caller.has_own_limits = listed.own_limits != 0;
  if (caller.has_own_limits) caller.limits = model.own_limits[listed.own_limits - 1];
  return caller;
}

void ApplyOverride(const PolicyModel& model, const Override* change, Caller& caller) {
  if (change == nullptr) return;
  caller.overridden = true;
  switch (change->kind) {
    case Override::Kind::kPlan:
      if (const auto plan = model.plan_places.find(change->plan); plan != model.plan_places.end()) {
        SetPlan(model.plans[plan->second], Source::kOverride, caller);
      }
      break;
    case Override::Kind::kLimits:
      caller.limits = change->limits;
      break;
    case Override::Kind::kBan:
      caller.banned = true;
      break;
  }
}

bool IsInPolicy(const PolicyModel& model, const Digest& key) {
  return model.keys.contains(key) || model.vocabulary.keys.contains(key);
}

}  // namespace

Caller Policy::Describe(const std::optional<Digest>& key, const KeyOverrides* overrides,
                        const Clock& clock) const {
  return Identify({.key_digest = key}, overrides, clock);
}

Caller Policy::Identify(const Call& call, const KeyOverrides* overrides, const Clock& clock) const {
  thread_local std::string buffer;
  const PolicyModel& model = *model_;
  const SentKey sent = ReadSentKey(call.key, call.key_from_header, buffer);

  // Any other user name counts with its password, so that a stranger cannot spend a user's limit.
  KeyDigests digests;
  if (!sent.basic_user.empty()) {
    const Digest user = Digest::Of(sent.basic_user);
    if (IsInPolicy(model, user) || FindOverride(user, overrides, clock) != nullptr) {
      digests.push_back(user);
    }
  }
  if (!sent.bare.empty()) {
    digests.push_back(Digest::Of(sent.bare));
  } else if (call.key_digest) {
    digests.push_back(*call.key_digest);
  }
  Caller caller =
      ListedCaller(model, digests.empty() ? std::nullopt : std::optional(digests.front()));

  // Only an override or a "sha256:" entry can have been made from another spelling.
  if (!sent.bare.empty() && ((overrides != nullptr && !overrides->empty()) ||
                             (model.has_key_digests && !caller.listed))) {
    AppendOlderDigests(call.key, sent.bare, digests);
  }
  if (!caller.listed && digests.size() > 1) {
    const auto* known =
        std::ranges::find_if(digests, [&](const Digest& key) { return IsInPolicy(model, key); });
    if (known != digests.end()) caller = ListedCaller(model, *known);
  }

  ApplyVouched(model, call, caller);

  // A ban on any spelling holds. Otherwise the first override does.
  const Override* chosen = nullptr;
  for (const Digest& key : digests) {
    const Override* change = FindOverride(key, overrides, clock);
    if (chosen == nullptr || (change != nullptr && change->kind == Override::Kind::kBan)) {
      chosen = change;
    }
  }
  ApplyOverride(model, chosen, caller);
  caller.ambiguous = sent.ambiguous && !caller.listed && !caller.overridden;
  return caller;
}

}  // namespace penstock
