#include "service/limiter/limiter.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "service/algorithms/bucket_name.h"
#include "service/limiter/lease.h"
#include "service/limiter/verdict.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

int64_t ClampCost(uint64_t cost) {
  return static_cast<int64_t>(std::min<uint64_t>(cost, kMaxCost));
}

Charge& AddCharge(const Rule& rule, const Limit& limit, const Digest& bucket, Decision& decision) {
  decision.rules.push_back(&rule);
  return decision.transaction.charges.emplace_back(
      Charge{.bucket = bucket,
             .limit = limit,
             .vote = rule.shadow ? Vote::kNone : Vote::kVeto,
             .local = rule.local});
}

bool IsQuestion(Purpose purpose) { return purpose == Purpose::kCall || purpose == Purpose::kPeek; }

Policy::Select RulesFor(Purpose purpose) {
  if (purpose == Purpose::kRelease) return Policy::Select::kLeases;
  const bool is_operator = purpose == Purpose::kInspect || purpose == Purpose::kReset;
  return is_operator ? Policy::Select::kAll : Policy::Select::kMatching;
}

// What a request does to one of a policy's limits, if anything.
std::optional<Action> PolicyAction(Purpose purpose, std::string_view meter, const Rule& rule,
                                   bool is_slot) {
  const bool is_named = !is_slot && rule.meter == meter;
  switch (purpose) {
    case Purpose::kCall:
      if (!rule.meter.empty()) return Action::kLook;
      return rule.count_refused && !is_slot ? Action::kTakeIfItFits : Action::kTakeIfAdmitted;
    case Purpose::kPeek:
    case Purpose::kInspect:
      return Action::kLook;
    case Purpose::kReport:
      return is_named ? std::optional(Action::kTakeAlways) : std::nullopt;
    case Purpose::kRefund:
      return is_named ? std::optional(Action::kRefund) : std::nullopt;
    case Purpose::kRelease:
      return Action::kRelease;
    case Purpose::kReset:
      return Action::kReset;
    case Purpose::kRenew:
      break;
  }
  return std::nullopt;
}

void AddPolicyCharge(const PolicyRequest& request, const AppliedLimit& applied,
                     Decision& decision) {
  const Rule& rule = *applied.rule;
  const bool is_slot = IsSlot(*applied.limit);
  const bool is_question = IsQuestion(decision.purpose);
  if (is_slot && is_question && !request.lease) {
    decision.match.skipped.push_back(&rule);
    return;
  }
  const std::optional<Action> action = PolicyAction(decision.purpose, request.meter, rule, is_slot);
  if (!action) return;

  Digest bucket = applied.bucket;
  if (is_slot) bucket = BucketOf({.rule_id = rule.id, .bucket = bucket});
  if (request.sandbox) bucket = SandboxName(bucket);

  Charge& charge = AddCharge(rule, *applied.limit, bucket, decision);
  charge.action = *action;
  charge.cost = ClampCost(request.cost);
  // A meter needs only to be above zero, and a look asks about at least one unit.
  if (*action == Action::kLook && (charge.cost == 0 || !rule.meter.empty())) charge.cost = 1;
  charge.lease = is_slot ? request.lease.value_or(0) : 0;
  charge.max_delay = request.max_delay;
  charge.group_size = applied.group_size;
  charge.at = request.charged_at;
  charge.named = rule.per_caller && decision.match.caller.named() && !request.sandbox;
  charge.local |= request.sandbox;
  if (!is_question) charge.vote = Vote::kNone;
}

// envoyproxy/ratelimit charges refused calls in full, and end-of-stream payments
// rely on it. Only a fixed window forgives that by itself: under the others a
// caller who kept retrying would never pass again, so there a refused call is
// charged only if it may be the payment that crosses the limit.
Action DescriptorAction(const DescriptorRequest& request, const Rule& rule, const Limit& limit) {
  if (request.refund) return Action::kRefund;
  if (request.cost == 0) return Action::kLook;
  if (!rule.count_refused) return Action::kTakeIfAdmitted;
  if (limit.algorithm == Algorithm::kFixedWindow) return Action::kTakeAlways;
  return request.cost == 1 ? Action::kTakeIfItFits : Action::kTakeUnlessInDebt;
}

void KeepMetricLevels(std::span<const Attribute> entries, Decision::Descriptor& described,
                      std::string& text) {
  constexpr size_t kMaxValueBytes = 128;
  const std::vector<bool>& by_value = described.rule->metric_by_value;
  described.level_bounds[0] = text.size();
  for (size_t level = 0; level + 1 < described.level_bounds.size(); ++level) {
    if (level < by_value.size() && by_value[level]) {
      const auto& [name, value] = entries[level];
      absl::StrAppend(&text, name, value.empty() ? "" : "_", value.substr(0, kMaxValueBytes));
    }
    described.level_bounds[level + 1] = text.size();
  }
}

bool IsReplaced(const DescriptorRule& rule, std::span<const DescriptorMatch> matches) {
  // envoyproxy/ratelimit reports an unlimited rule as such, whatever replaces it.
  if (!rule.limit) return false;
  return !rule.given_name.empty() && std::ranges::any_of(matches, [&](const auto& other) {
    return other.rule != nullptr && std::ranges::count(other.rule->replaces, rule.given_name) > 0;
  });
}

}  // namespace

Limiter::Limiter(Store& store, const Clock& clock, Observer* observer, Config config,
                 Options options)
    : store_(store), clock_(clock), observer_(observer), options_(options) {
  SetConfig(std::move(config));
}

// Each limiter has its own copy, so that threads share no reference count.
void Limiter::SetConfig(Config config) {
  config_ = std::make_shared<const Config>(std::move(config));
}

void Limiter::Reject(Rejection reason) const {
  if (observer_ != nullptr) observer_->OnRejected(reason);
}

absl::StatusOr<const Domain*> Limiter::FindDomain(std::string_view name) const {
  absl::StatusOr<const Domain*> domain = config_->rules->Choose(name);
  if (!domain.ok()) Reject(name.empty() ? Rejection::kMalformed : Rejection::kUnknownDomain);
  return domain;
}

void Limiter::Begin(Purpose purpose, const Domain* domain, Decision& decision) const {
  if (decision.config != config_) decision.config = config_;
  decision.purpose = purpose;
  decision.sandbox = false;
  decision.shadow_mode = options_.shadow_mode;
  decision.domain = domain;
  decision.match.caller = {};
  decision.match.limits.clear();
  decision.match.skipped.clear();
  decision.descriptors.clear();
  decision.metric_levels.clear();
  decision.timed_from.reset();
  if (observer_ != nullptr && observer_->WantsTiming()) {
    decision.timed_from = std::chrono::steady_clock::now();
  }
  decision.transaction.charges.clear();
  decision.rules.clear();
  decision.reported = decision.refusing = decision.shadow_refusing = std::nullopt;
  decision.retry_after = decision.delay = Micros::zero();
}

absl::Status Limiter::Prepare(const Domain& domain, const PolicyRequest& request,
                              Decision& decision) const {
  if (domain.policy == nullptr) {
    Reject(Rejection::kMalformed);
    return absl::FailedPreconditionError(
        absl::StrCat("domain ", Quoted(domain.name),
                     " is a descriptor file; ask Envoy's RateLimitService with descriptors"));
  }
  if ((request.purpose == Purpose::kReport || !request.meter.empty()) &&
      !domain.policy->HasMeter(request.meter)) {
    Reject(request.meter.empty() ? Rejection::kMalformed : Rejection::kUnknownMeter);
    if (request.meter.empty()) return absl::InvalidArgumentError("a report must name its meter");
    return absl::NotFoundError(
        absl::StrCat("domain ", Quoted(domain.name), " has no meter ", Quoted(request.meter)));
  }

  const bool only_looks = request.purpose == Purpose::kCall && request.cost == 0;
  Begin(only_looks ? Purpose::kPeek : request.purpose, &domain, decision);
  decision.sandbox = request.sandbox;

  domain.policy->Match(request.call, RulesFor(request.purpose), config_->OverridesOf(domain),
                       clock_, decision.match);
  if (decision.match.caller.banned && !IsQuestion(request.purpose) &&
      RulesFor(request.purpose) == Policy::Select::kMatching) {
    // A ban stops new calls. Those admitted before it are still reported and refunded.
    domain.policy->Match(request.call, Policy::Select::kMatching, nullptr, clock_, decision.match);
    decision.match.caller.overridden = true;
  }
  for (const AppliedLimit& applied : decision.match.limits) {
    AddPolicyCharge(request, applied, decision);
  }
  if (request.purpose == Purpose::kReport && decision.rules.empty() &&
      !domain.policy->ExemptFromMeter(request.call, request.meter, config_->OverridesOf(domain),
                                      clock_)) {
    Reject(Rejection::kUnmatchedReport);
    return absl::InvalidArgumentError(
        absl::StrCat("the report matches no rule of meter ", Quoted(request.meter), " in domain ",
                     Quoted(domain.name), "; send the endpoint and attributes of its call"));
  }
  return absl::OkStatus();
}

void Limiter::Prepare(const Domain& domain, std::span<const DescriptorRequest> descriptors,
                      Micros max_delay, Decision& decision) const {
  Begin(Purpose::kCall, &domain, decision);
  absl::InlinedVector<DescriptorMatch, 8> matches;
  for (const DescriptorRequest& request : descriptors) {
    matches.push_back(
        request.limit ? domain.descriptors->MatchOverride(request.entries, request.limit->period)
                      : domain.descriptors->Match(request.entries));
  }

  bool a_quota_is_shadow = false;
  for (size_t i = 0; i < descriptors.size(); ++i) {
    const DescriptorRule* const rule = matches[i].rule;
    Decision::Descriptor& described = decision.descriptors.emplace_back();
    if (rule == nullptr || IsReplaced(*rule, matches)) continue;
    described.rule = rule;
    const std::optional<Limit>& limit = descriptors[i].limit ? descriptors[i].limit : rule->limit;
    if (!limit) continue;

    KeepMetricLevels(descriptors[i].entries, described, decision.metric_levels);
    described.charge = decision.rules.size();
    Charge& charge = AddCharge(*rule, *limit, matches[i].bucket, decision);
    charge.action = DescriptorAction(descriptors[i], *rule, *limit);
    charge.cost = ClampCost(descriptors[i].cost);
    charge.max_delay = max_delay;
    if (rule->quota || options_.quota_mode) {
      a_quota_is_shadow |= rule->shadow;
      charge.vote = Vote::kQuota;
    }
  }
  // A shadow quota always has room, so then the quotas cannot refuse.
  for (Charge& charge : decision.transaction.charges) {
    if (a_quota_is_shadow && charge.vote == Vote::kQuota) charge.vote = Vote::kNone;
  }
}

void Limiter::PrepareLease(std::string_view lease_id, Purpose purpose, Decision& decision) const {
  PrepareLease(ParseLeaseId(lease_id), purpose, decision);
}

void Limiter::Abandon(std::string_view lease) {
  auto decision = std::make_unique<Decision>();
  Decision& release = *decision;
  PrepareLease(ParseLease(lease), Purpose::kRelease, release);
  store_.Apply(release.transaction, [this, decision = std::move(decision)] {
    if (observer_ != nullptr) observer_->OnDecision(*decision);
  });
}

void Limiter::PrepareLease(const std::optional<Lease>& lease, Purpose purpose,
                           Decision& decision) const {
  Begin(purpose, nullptr, decision);
  if (!lease) return;
  for (const Lease::Slot& slot : lease->slots) {
    for (const Domain& domain : config_->rules->domains()) {
      const auto found =
          domain.policy != nullptr ? domain.policy->FindLeaseRule(slot.rule_id) : std::nullopt;
      if (!found) continue;
      Charge& charge = AddCharge(*found->rule, *found->limit, BucketOf(slot), decision);
      charge.action = purpose == Purpose::kRenew ? Action::kRenew : Action::kRelease;
      charge.lease = lease->name;
      charge.vote = Vote::kNone;
    }
  }
}

void Limiter::Decide(Decision& decision, Store::Done done) {
  decision.done = std::move(done);
  store_.Apply(decision.transaction, [this, &decision] {
    if (decision.transaction.status.ok()) DrawVerdict(decision);
    if (observer_ != nullptr) observer_->OnDecision(decision);
    // The callback may reuse the decision.
    std::exchange(decision.done, nullptr)();
  });
}

}  // namespace penstock
