#include "service/admin/admin.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/time_util.h"
#include "service/observe/logging/logging.h"
#include "service/rules/api_key.h"
#include "service/rules/grant_terms.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

using google::protobuf::util::TimeUtil;

constexpr size_t kMostTopCallers = 10'000;
constexpr size_t kLongestText = 1000;
constexpr std::chrono::seconds kLongestTtl = std::chrono::days(36'500);

// The rest of an explanation needs no store, so it stands if the store fails.
void ExplainPenalties(const ResolvedSubject& subject, const BucketAccess& access,
                      v1::ExplainResponse& response) {
  for (const Rule* rule : subject.domain->Rules()) {
    if (rule->terms == nullptr || !rule->terms->penalty) continue;
    const auto explained =
        std::ranges::find(*response.mutable_rules(), rule->name, &v1::ExplainResponse::Rule::name);
    if (explained == response.mutable_rules()->end() || !explained->applies()) continue;
    const auto buckets = access.Visit(subject, rule->name, Purpose::kInspect);
    if (!buckets.ok() || !buckets->front().has_penalty_left()) continue;
    const Micros left(TimeUtil::DurationToMicroseconds(buckets->front().penalty_left()));
    absl::StrAppend(explained->mutable_reason(), " A penalty shuts this caller out for another ",
                    FormatDuration(std::chrono::ceil<std::chrono::seconds>(left)), ".");
  }
}

bool NamesKey(const v1::Subject& subject) {
  return !subject.key().empty() || !subject.label().empty() || !subject.fingerprint().empty();
}

// An address beside the key would look as if it narrowed the override.
absl::Status CheckOnlyKey(const v1::Subject& subject) {
  if (NamesKey(subject) && subject.ip().empty() && subject.endpoint().empty() &&
      subject.attributes().empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("an override is for one key: give a key, label or fingerprint");
}

absl::Status CheckChange(const v1::SetOverrideRequest& request, const Domain& domain) {
  const v1::Change& change = request.change();
  if (request.reason().size() > kLongestText || change.limit().size() > kLongestText) {
    return absl::InvalidArgumentError(
        absl::StrCat("a reason or a limit may have at most ", kLongestText, " bytes"));
  }
  if (request.has_ttl() &&
      (!TimeUtil::IsDurationValid(request.ttl()) || request.ttl().seconds() > kLongestTtl.count() ||
       TimeUtil::DurationToMicroseconds(request.ttl()) <= 0)) {
    return absl::InvalidArgumentError("an override must last above zero and at most 100 years");
  }
  const DomainSummary summary = domain.Summarise();
  std::vector<std::string_view> plans;
  for (const PlanSummary& plan : summary.plans) plans.emplace_back(plan.name);
  if (change.has_plan() && std::ranges::count(plans, change.plan()) == 0) {
    return absl::NotFoundError(absl::StrCat("there is no plan ", Quoted(change.plan()),
                                            SpellingHint(change.plan(), plans)));
  }
  if (change.has_limit() && !summary.follows_plans) {
    return absl::FailedPreconditionError(
        "a key's own limit would have no effect, because no rule has limit: plan");
  }
  return absl::OkStatus();
}

std::string LogFields(const v1::Identity& identity, std::string_view peer) {
  std::string fields = Field("domain", identity.domain());
  if (!identity.fingerprint().empty()) fields += Field("fingerprint", identity.fingerprint());
  if (!identity.label().empty()) fields += Field("label", identity.label());
  return fields + Field("by", peer);
}

std::string LogFields(const v1::KeyOverride& written) {
  const v1::Change& change = written.change();
  std::string text = "ban";
  if (change.has_plan()) text = "plan " + change.plan();
  if (change.has_limit()) text = "limit " + change.limit();
  const std::string expiry =
      written.has_expires_at() ? TimeUtil::ToString(written.expires_at()) : "never";
  return Field("change", text) + Field("expires", expiry) + Field("reason", written.reason());
}

}  // namespace

Admin::Admin(AdminParts parts)
    : parts_(std::move(parts)), buckets_(*parts_.loop, *parts_.limiter) {}

std::vector<Digest> Admin::SeenKeys(std::string_view domain) const {
  std::vector<Digest> keys;
  for (const OverrideRegistry::Record& record : parts_.overrides->List()) {
    if (record.written->domain() == domain) keys.push_back(record.key);
  }
  for (const CallerUsage& caller :
       parts_.telemetry->TopCallers({.domain = std::string(domain), .count = SIZE_MAX})) {
    if (caller.kind == CallerKind::kKey) keys.push_back(caller.id);
  }
  return keys;
}

absl::StatusOr<ResolvedSubject> Admin::Find(const v1::Subject& subject) const {
  return Resolve(subject, parts_.config(),
                 [this](std::string_view name) { return SeenKeys(name); });
}

v1::Identity Admin::IdentifySubject(const ResolvedSubject& subject) const {
  v1::Identity identity = Identify(subject, *parts_.clock);
  KeyDigests keys = OverriddenSpellings(subject.domain->name, subject.partial_call.key);
  if (subject.key()) keys.push_back(*subject.key());
  for (const Digest& key : keys) {
    const auto written = parts_.overrides->Find(subject.domain->name, key);
    if (written != nullptr && (!identity.has_key_override() || written->change().ban())) {
      *identity.mutable_key_override() = *written;
    }
  }
  return identity;
}

KeyDigests Admin::OverriddenSpellings(std::string_view domain, std::string_view text) const {
  KeyDigests keys;
  for (const Digest& key : PossibleDigests(text)) {
    if (parts_.overrides->Find(domain, key) != nullptr) keys.push_back(key);
  }
  return keys;
}

v1::Identity Admin::IdentifyKey(const Config& config, std::string_view domain,
                                const Digest& key) const {
  v1::Identity identity;
  if (const Domain* loaded = config.rules->Find(domain)) {
    identity = Identify({.config = config, .domain = loaded, .partial_call = {.key_digest = key}},
                        *parts_.clock);
  }
  identity.set_domain(domain);
  identity.set_fingerprint(Fingerprint(key));
  if (const auto written = parts_.overrides->Find(domain, key)) {
    *identity.mutable_key_override() = *written;
  }
  return identity;
}

absl::StatusOr<v1::ExplainResponse> Admin::Explain(const v1::ExplainRequest& request) const {
  const absl::StatusOr<ResolvedSubject> subject = Find(request.subject());
  if (!subject.ok()) return subject.status();
  v1::ExplainResponse response = penstock::Explain(*subject, *parts_.clock);
  ExplainPenalties(*subject, buckets_, response);
  *response.mutable_identity() = IdentifySubject(*subject);
  return response;
}

absl::StatusOr<v1::GetUsageResponse> Admin::GetUsage(const v1::GetUsageRequest& request) const {
  const absl::StatusOr<ResolvedSubject> subject = Find(request.subject());
  if (!subject.ok()) return subject.status();
  const auto buckets = buckets_.Visit(*subject, request.rule(), Purpose::kInspect);
  if (!buckets.ok()) return buckets.status();

  v1::GetUsageResponse response;
  *response.mutable_identity() = IdentifySubject(*subject);
  response.mutable_buckets()->Add(buckets->begin(), buckets->end());
  const std::optional<Digest>& key = subject->key();
  if (!key) return response;
  for (const MinuteUsage& usage : parts_.telemetry->KeyHistory(subject->domain->name, *key)) {
    if (usage.allowed + usage.refused == 0) continue;
    v1::GetUsageResponse::Minute& minute = *response.add_minutes();
    minute.mutable_start()->set_seconds(std::chrono::seconds(usage.start).count());
    minute.set_allowed(usage.allowed);
    minute.set_refused(usage.refused);
    minute.set_exact(usage.exact);
  }
  return response;
}

absl::StatusOr<v1::ListTopCallersResponse> Admin::ListTopCallers(
    const v1::ListTopCallersRequest& request) const {
  if (request.minutes() > kHistoryMinutes || request.count() > kMostTopCallers) {
    return absl::InvalidArgumentError(absl::StrCat("ask for at most ", kHistoryMinutes,
                                                   " minutes and ", kMostTopCallers, " callers"));
  }
  if (!request.domain().empty()) {
    const absl::Status known = parts_.config().rules->Choose(request.domain()).status();
    if (!known.ok()) return known;
  }
  TopQuery query = {.domain = request.domain()};
  if (request.minutes() > 0) query.minutes = static_cast<int>(request.minutes());
  if (request.count() > 0) query.count = request.count();
  if (request.by_refusals()) query.order = TopQuery::Order::kRefused;

  v1::ListTopCallersResponse response;
  for (const CallerUsage& usage : parts_.telemetry->TopCallers(query)) {
    v1::ListTopCallersResponse::Caller& caller = *response.add_callers();
    caller.set_domain(usage.domain);
    caller.set_kind(NameOf(usage.kind));
    caller.set_name(usage.name);
    caller.set_label(usage.label);
    caller.set_plan(usage.plan);
    if (usage.limit) {
      caller.set_limit(FormatRate({.count = usage.limit->count, .period = usage.limit->period}));
    }
    caller.set_allowed(usage.allowed);
    caller.set_refused(usage.refused);
  }
  return response;
}

absl::StatusOr<v1::ResetResponse> Admin::Reset(const v1::ResetRequest& request,
                                               std::string_view peer) {
  const absl::StatusOr<ResolvedSubject> subject = Find(request.subject());
  if (!subject.ok()) return subject.status();
  const auto buckets = buckets_.Visit(*subject, request.rule(), Purpose::kReset);
  if (!buckets.ok()) return buckets.status();
  if (buckets->empty()) {
    return absl::InvalidArgumentError(
        "nothing to reset: name a caller that has buckets of its own, or a rule");
  }
  v1::ResetResponse response;
  *response.mutable_identity() = IdentifySubject(*subject);
  response.mutable_buckets()->Add(buckets->begin(), buckets->end());
  LOG(INFO) << "Usage reset" << LogFields(response.identity(), peer)
            << Field("ip", request.subject().ip()) << Field("rule", request.rule())
            << Field("buckets", std::ssize(*buckets));
  return response;
}

absl::StatusOr<v1::SetOverrideResponse> Admin::SetOverride(const v1::SetOverrideRequest& request,
                                                           std::string_view peer) {
  if (absl::Status status = CheckOnlyKey(request.subject()); !status.ok()) return status;
  const absl::StatusOr<ResolvedSubject> subject = Find(request.subject());
  if (!subject.ok()) return subject.status();
  const Domain& domain = *subject->domain;
  if (absl::Status status = CheckChange(request, domain); !status.ok()) return status;

  const Digest key = subject->key().value_or(Digest());
  v1::KeyOverride written;
  written.set_domain(domain.name);
  written.set_key("sha256:" + key.Hex());
  *written.mutable_change() = request.change();
  *written.mutable_set_at() = TimeUtil::MicrosecondsToTimestamp(parts_.clock->Now().wall.count());
  if (request.has_ttl()) *written.mutable_expires_at() = written.set_at() + request.ttl();
  written.set_reason(request.reason());
  if (absl::Status status = parts_.overrides->Set(written); !status.ok()) return status;
  // A key has one override at most, even if an earlier one is stored under another spelling.
  for (const Digest& other : OverriddenSpellings(domain.name, request.subject().key())) {
    if (other == key) continue;
    if (absl::Status status = parts_.overrides->Clear(domain.name, other); !status.ok())
      return status;
  }

  v1::SetOverrideResponse response;
  *response.mutable_identity() = IdentifyKey(parts_.config(), domain.name, key);
  LOG(INFO) << "Override set" << LogFields(response.identity(), peer) << LogFields(written);
  return response;
}

// An override outlasts its domain, and can still be cleared by the key that is listed with it.
absl::StatusOr<KeyDigests> Admin::FindKeysToClear(const v1::Subject& subject,
                                                  std::string& domain) const {
  if (absl::Status status = CheckOnlyKey(subject); !status.ok()) return status;
  const absl::StatusOr<ResolvedSubject> resolved = Find(subject);
  domain = resolved.ok() ? resolved->domain->name : subject.domain();
  KeyDigests keys = OverriddenSpellings(domain, subject.key());
  if (!keys.empty()) return keys;
  if (!resolved.ok()) return resolved.status();
  return KeyDigests{resolved->key().value_or(Digest())};
}

absl::StatusOr<v1::ClearOverrideResponse> Admin::ClearOverride(
    const v1::ClearOverrideRequest& request, std::string_view peer) {
  std::string domain;
  const absl::StatusOr<KeyDigests> keys = FindKeysToClear(request.subject(), domain);
  if (!keys.ok()) return keys.status();
  v1::ClearOverrideResponse response;
  response.set_cleared(parts_.overrides->Find(domain, keys->front()) != nullptr);
  // Even if none is known here: another instance may have just set one.
  for (const Digest& key : *keys) {
    if (absl::Status status = parts_.overrides->Clear(domain, key); !status.ok()) return status;
  }
  *response.mutable_identity() = IdentifyKey(parts_.config(), domain, keys->front());
  LOG(INFO) << "Override cleared" << LogFields(response.identity(), peer);
  return response;
}

v1::ListOverridesResponse Admin::ListOverrides(const v1::ListOverridesRequest& request) const {
  const Config config = parts_.config();
  v1::ListOverridesResponse response;
  for (const OverrideRegistry::Record& record : parts_.overrides->List()) {
    const std::string& domain = record.written->domain();
    if (!request.domain().empty() && domain != request.domain()) continue;
    v1::Identity& identity = *response.add_keys() = IdentifyKey(config, domain, record.key);
    *identity.mutable_key_override() = *record.written;
  }
  return response;
}

}  // namespace penstock
