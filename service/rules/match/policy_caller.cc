// The parts of Policy that find out whose call it is.

#include <algorithm>
#include <utility>

#include "service/rules/api_key.h"
#include "service/rules/key_table.h"
#include "service/rules/match/policy.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/match/trust.h"

namespace penstock {
namespace {

template <typename Entry>
const Override* IfInForce(const Entry* entry, const Clock& clock) {
  if (entry == nullptr) return nullptr;
  const Micros expiry = entry->second.expires_at;
  return expiry == kNever || clock.Now().wall < expiry ? &entry->second : nullptr;
}

const Override* FindOverride(const Digest& key, const KeyOverrides* overrides, const Clock& clock) {
  return overrides == nullptr ? nullptr : IfInForce(overrides->find(key), clock);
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

// A plan that the policy no longer has leaves the key on the file's, or the default.
void ApplyRow(const PolicyModel& model, const KeyRow& row, Caller& caller) {
  caller.listed = true;
  if (!row.label.empty()) caller.label = row.label;
  if (!row.workspace.empty()) {
    caller.workspace = row.workspace;
    caller.workspace_source = Source::kKeyTable;
  }
  if (const auto plan = model.plan_places.find(row.plan); plan != model.plan_places.end()) {
    SetPlan(model.plans[plan->second], Source::kKeyTable, caller);
  }
}

// The workspace's anchor comes first, so that its buckets have one whichever key calls.
BillingAnchor AnchorInTable(const KeyTable& table, const std::optional<KeyRow>& row,
                            std::string_view workspace) {
  const BillingAnchor own = row ? row->anchor : BillingAnchor();
  if (workspace.empty() || (!own.empty() && row->workspace == workspace)) return own;
  const std::span<const KeyTable::AnchorUse> shared = table.AnchorsOf(workspace);
  return shared.empty() ? own : shared.front().anchor;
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
    case Override::Kind::kNamedLimits:
      caller.workspace_named_limits = std::exchange(caller.own_named_limits, change->named_limits);
      break;
    case Override::Kind::kAnchor:
      caller.billing_anchor = change->anchor;
      break;
    case Override::Kind::kExempt:
      caller.exempt = true;
      break;
  }
}

// The file comes last among the sources of an anchor. It is asked after the others, because they
// may have changed the workspace.
void AddListedAnchor(const PolicyModel& model, Caller& caller) {
  if (!caller.billing_anchor.empty()) return;
  const auto take = [&caller](const auto& anchors, const auto& name) {
    if (anchors.empty()) return;
    if (const auto found = anchors.find(name); found != anchors.end()) {
      caller.billing_anchor = found->second;
    }
  };
  if (caller.key) take(model.key_anchors, *caller.key);
  take(model.workspace_anchors, caller.workspace);
}

bool IsInPolicy(const PolicyModel& model, const Digest& key) {
  return model.keys.contains(key) || model.vocabulary.keys.contains(key);
}

}  // namespace

const OverrideMap<Network>::value_type* Policy::OverriddenRange(const Call& call,
                                                                const KeyOverrides& overrides,
                                                                const Clock& clock) const {
  const std::optional<Address> sent =
      overrides.network_lengths.empty() ? std::nullopt : Address::Parse(call.ip);
  if (!sent) return nullptr;
  const Address address = UndoNat64(*sent, model_->vocabulary.nat64_prefixes);
  for (const auto& [length, count] : overrides.network_lengths) {
    const auto* entry =
        overrides.networks.find({.first = address.Prefix(length), .length = length});
    if (IfInForce(entry, clock) != nullptr && entry->first.Contains(address)) return entry;
  }
  return nullptr;
}

Caller Policy::Describe(const std::optional<Digest>& key, const KeyOverrides* overrides,
                        const Clock& clock) const {
  Caller caller = Identify({.key_digest = key}, overrides, clock);
  // Each call may then bring its own plan, so naming one here would mislead.
  const bool comes_with_calls = model_->trust[kVouchedPlan] == Trust::kTrusted;
  if (comes_with_calls && caller.plan_source == Source::kDefault) caller.plan = {};
  return caller;
}

Caller Policy::Identify(const Call& call, const KeyOverrides* overrides, const Clock& clock) const {
  thread_local std::string buffer;
  const PolicyModel& model = *model_;
  const KeyTable* table = overrides != nullptr ? overrides->table.get() : nullptr;
  const SentKey sent = ReadSentKey(call.key, call.key_from_header, buffer);

  // Any other user name counts with its password, so that a stranger cannot spend a user's limit.
  KeyDigests digests;
  if (!sent.basic_user.empty()) {
    const Digest user = Digest::Of(sent.basic_user);
    if (IsInPolicy(model, user) || FindOverride(user, overrides, clock) != nullptr ||
        (table != nullptr && table->Find(user))) {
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
  const std::optional<KeyRow> row =
      table != nullptr && caller.key ? table->Find(*caller.key) : std::nullopt;
  if (row) ApplyRow(model, *row, caller);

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
  if (table != nullptr && caller.billing_anchor.empty()) {
    caller.billing_anchor = AnchorInTable(*table, row, caller.workspace);
  }

  // A ban on any spelling holds. Otherwise the first override does.
  const Override* chosen = nullptr;
  for (const Digest& key : digests) {
    const Override* change = FindOverride(key, overrides, clock);
    if (chosen == nullptr || (change != nullptr && change->kind == Override::Kind::kBan)) {
      chosen = change;
    }
  }
  caller.ambiguous = sent.ambiguous && !caller.listed && chosen == nullptr;
  if (overrides != nullptr) {
    ApplyOverride(model, IfInForce(overrides->workspaces.find(caller.workspace), clock), caller);
    ApplyOverride(model, chosen, caller);
    // A range does not name its callers: they stay anonymous when memory runs out.
    if (const auto* range = OverriddenRange(call, *overrides, clock)) {
      (range->second.kind == Override::Kind::kBan ? caller.banned : caller.exempt) = true;
    }
  }
  AddListedAnchor(model, caller);
  return caller;
}

}  // namespace penstock
