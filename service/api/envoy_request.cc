#include "service/api/envoy_request.h"

#include <algorithm>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "service/api/request_limits.h"
#include "service/limiter/lease.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr int kSecondsBetweenWarnings = 10;

uint64_t CostOf(const EnvoyDescriptor& descriptor, const EnvoyRequest& request) {
  return descriptor.has_hits_addend() ? descriptor.hits_addend().value()
                                      : std::max(request.hits_addend(), 1U);
}

// What the descriptors of a request to a policy say between them.
struct Pooled {
  // A report to a meter, or a refund to a meter or to the ordinary limits.
  struct Amount {
    Purpose purpose;
    std::string_view meter;
    uint64_t units;
    bool has_own_addend;
  };

  Call call;
  std::optional<std::string_view> lease_id;
  std::optional<std::string_view> release;
  std::string_view charged_at;
  bool refundable = false;
  absl::InlinedVector<Amount, 2> amounts;
  // The largest among the descriptors that are no report or refund.
  uint64_t cost = 0;
};

void KeepFirst(std::string_view value, std::string_view& field) {
  if (field.empty()) field = value;
}

// Returns false for a custom attribute.
bool ReadBuiltIn(std::string_view name, std::string_view value, Pooled& pooled) {
  if (name == "key") {
    KeepFirst(value, pooled.call.key);
  } else if (name == "remote_address" || name == "ip") {
    KeepFirst(value, pooled.call.ip);
  } else if (name == "method") {
    KeepFirst(value, pooled.call.method);
  } else if (name == "path") {
    KeepFirst(value, pooled.call.path);
  } else if (name == "endpoint") {
    if (pooled.call.path.empty() && !SetEndpoint(value, pooled.call)) pooled.call.path = value;
  } else if (name == "lease_id") {
    pooled.lease_id = pooled.lease_id.value_or(value);
  } else if (name == "release") {
    pooled.release = pooled.release.value_or(value);
  } else if (name == "refundable") {
    pooled.refundable = true;
  } else if (name == "charged_at") {
    KeepFirst(value, pooled.charged_at);
  } else {
    return false;
  }
  return true;
}

// Of two amounts for one meter the first counts, and of two ordinary refunds the larger.
void AddAmount(std::string_view meter, const EnvoyDescriptor& descriptor, uint64_t units,
               Pooled& pooled) {
  const Purpose purpose = descriptor.is_negative_hits() ? Purpose::kRefund : Purpose::kReport;
  for (Pooled::Amount& amount : pooled.amounts) {
    if (amount.purpose != purpose || amount.meter != meter) continue;
    if (meter.empty()) amount.units = std::max(amount.units, units);
    return;
  }
  pooled.amounts.push_back({purpose, meter, units, descriptor.has_hits_addend()});
}

Pooled Pool(const EnvoyRequest& request, std::vector<Attribute>& attributes) {
  Pooled pooled;
  attributes.clear();
  for (const EnvoyDescriptor& descriptor : request.descriptors()) {
    const uint64_t cost = CostOf(descriptor, request);
    bool names_meter = false;
    for (const auto& entry : descriptor.entries()) {
      if (ReadBuiltIn(entry.key(), entry.value(), pooled)) continue;
      if (entry.key() == "meter") {
        names_meter = true;
        AddAmount(entry.value(), descriptor, cost, pooled);
      } else {
        attributes.push_back({.name = entry.key(), .value = entry.value()});
      }
    }
    if (names_meter) continue;
    if (descriptor.is_negative_hits()) {
      AddAmount("", descriptor, cost, pooled);
    } else {
      pooled.cost = std::max(pooled.cost, cost);
    }
  }
  pooled.call.attributes = attributes;
  pooled.call.key_from_header = true;
  return pooled;
}

// Returns zero unless `text` could be the `charged_at` of our dynamic metadata.
Micros ParseChargedAt(std::string_view text) {
  int64_t micros = 0;
  const bool valid = absl::SimpleAtoi(text, &micros) && micros > 0 &&
                     Micros(micros) < std::chrono::seconds(kMaxChargedAtSeconds);
  return Micros(valid ? micros : 0);
}

std::optional<Limit> OverrideOf(const EnvoyDescriptor::RateLimitOverride& limit) {
  if (limit.unit() < envoy::type::v3::SECOND || limit.unit() >= std::ssize(kEnvoyUnits)) {
    return std::nullopt;
  }
  return Limit{.algorithm = Algorithm::kFixedWindow,
               .runs_into_debt = true,
               .count = limit.requests_per_unit(),
               .period = kEnvoyUnits[limit.unit()]};
}

}  // namespace

absl::Status EnvoyRequestReader::Prepare(const EnvoyRequest& request, Micros max_delay,
                                         Decisions& decisions) {
  refundable_ = false;
  if (absl::Status shape = CheckShape(request); !shape.ok()) return shape;
  const Domain* const domain = limiter_.config().rules->Find(request.domain());
  if (domain == nullptr) {
    limiter_.Reject(Rejection::kUnknownDomain);
    return absl::OkStatus();
  }
  return domain->policy != nullptr
             ? PreparePolicy(*domain, request, max_delay, decisions)
             : PrepareDescriptors(*domain, request, max_delay, decisions.Add());
}

absl::Status EnvoyRequestReader::CheckShape(const EnvoyRequest& request) const {
  if (request.domain().empty() || request.descriptors().empty()) {
    limiter_.Reject(Rejection::kMalformed);
    return absl::InvalidArgumentError(request.domain().empty()
                                          ? "rate limit domain must not be empty"
                                          : "rate limit descriptor list must not be empty");
  }
  if (request.descriptors_size() > kMaxDescriptors) {
    limiter_.Reject(Rejection::kTooManyDescriptors);
    return absl::ResourceExhaustedError(
        absl::StrCat("a call may have at most ", kMaxDescriptors, " descriptors"));
  }
  for (const EnvoyDescriptor& descriptor : request.descriptors()) {
    if (descriptor.entries_size() <= kMaxAttributes) continue;
    limiter_.Reject(Rejection::kTooManyAttributes);
    return absl::ResourceExhaustedError(
        absl::StrCat("a descriptor may have at most ", kMaxAttributes, " entries"));
  }
  return absl::OkStatus();
}

absl::Status EnvoyRequestReader::PreparePolicy(const Domain& domain, const EnvoyRequest& request,
                                               Micros max_delay, Decisions& decisions) {
  const Pooled pooled = Pool(request, attributes_);
  PolicyRequest question = {.call = pooled.call, .cost = pooled.cost, .max_delay = max_delay};
  if (const auto name = pooled.lease_id ? pooled.lease_id : pooled.release) {
    question.lease = LeaseNamed(*name);
  }

  refundable_ = pooled.refundable;
  if (!pooled.release && pooled.amounts.empty()) {
    return limiter_.Prepare(domain, question, decisions.Add());
  }

  // Envoy sends all of a request's end-of-stream descriptors in one call. Each job is judged alone.
  absl::Status unknown_meter;
  const auto prepare = [&] {
    const absl::Status status = limiter_.Prepare(domain, question, decisions.Add());
    if (status.ok()) return;
    decisions.RemoveLast();
    // Envoy discards the answer, so the log is the only place to say so.
    LOG_EVERY_N_SEC(WARNING, kSecondsBetweenWarnings)
        << "Ignored a report or refund from Envoy: " << status.message();
    if (absl::IsNotFound(status) || question.meter.empty()) unknown_meter = status;
  };
  if (pooled.release) {
    question.purpose = Purpose::kRelease;
    prepare();
  }
  for (const auto& [purpose, meter, units, has_own_addend] : pooled.amounts) {
    question.purpose = purpose;
    question.meter = meter;
    question.cost = has_own_addend || meter.empty() ? units : std::max(units, pooled.cost);
    question.charged_at =
        purpose == Purpose::kRefund ? ParseChargedAt(pooled.charged_at) : Micros();
    if (purpose == Purpose::kRefund && question.charged_at == Micros::zero()) {
      // The call may have been refused: Envoy sends its refund after a 429 too.
      limiter_.Reject(Rejection::kRefundWithoutChargedAt);
      LOG_EVERY_N_SEC(WARNING, kSecondsBetweenWarnings)
          << "Ignored a refund from Envoy to domain " << Quoted(domain.name)
          << ": it needs the entry charged_at, copied from the dynamic metadata of a call with the"
             " entry refundable";
    } else {
      prepare();
    }
  }
  // A call that fails must have changed nothing.
  return decisions.all().empty() ? unknown_meter : absl::OkStatus();
}

absl::Status EnvoyRequestReader::PrepareDescriptors(const Domain& domain,
                                                    const EnvoyRequest& request, Micros max_delay,
                                                    Decision& decision) {
  attributes_.clear();
  for (const EnvoyDescriptor& descriptor : request.descriptors()) {
    for (const auto& entry : descriptor.entries()) {
      attributes_.push_back({.name = entry.key(), .value = entry.value()});
    }
  }
  descriptors_.clear();
  std::span<const Attribute> entries = attributes_;
  for (const EnvoyDescriptor& descriptor : request.descriptors()) {
    DescriptorRequest& added = descriptors_.emplace_back();
    added.entries = entries.first(descriptor.entries_size());
    entries = entries.subspan(descriptor.entries_size());
    added.cost = CostOf(descriptor, request);
    added.refund = descriptor.is_negative_hits();
    if (!descriptor.has_limit()) continue;
    added.limit = OverrideOf(descriptor.limit());
    if (!added.limit) {
      limiter_.Reject(Rejection::kMalformed);
      return absl::InvalidArgumentError("a descriptor's own limit needs a unit, SECOND to YEAR");
    }
  }
  limiter_.Prepare(domain, descriptors_, max_delay, decision);
  return absl::OkStatus();
}

}  // namespace penstock
