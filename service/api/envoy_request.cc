#include "service/api/envoy_request.h"

#include <algorithm>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "service/api/bearer.h"
#include "service/api/request_limits.h"
#include "service/limiter/lease.h"

namespace penstock {
namespace {

uint64_t CostOf(const EnvoyDescriptor& descriptor, const EnvoyRequest& request) {
  return descriptor.has_hits_addend() ? descriptor.hits_addend().value()
                                      : std::max(request.hits_addend(), 1U);
}

// What the descriptors of a request to a policy say between them.
struct Pooled {
  struct Meter {
    std::string_view name;
    const EnvoyDescriptor* descriptor;
  };

  Call call;
  std::optional<std::string_view> lease_id;
  std::optional<std::string_view> release;
  absl::InlinedVector<Meter, 2> meters;
  uint64_t cost = 0;
  std::optional<uint64_t> refund;
};

void KeepFirst(std::string_view value, std::string_view& field) {
  if (field.empty()) field = value;
}

// Returns false for a custom attribute.
bool ReadBuiltIn(std::string_view name, std::string_view value, const EnvoyDescriptor& descriptor,
                 Pooled& pooled) {
  if (name == "key") {
    KeepFirst(BearerToken(value), pooled.call.key);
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
  } else if (name == "meter") {
    if (std::ranges::count(pooled.meters, value, &Pooled::Meter::name) == 0) {
      pooled.meters.push_back({.name = value, .descriptor = &descriptor});
    }
  } else {
    return false;
  }
  return true;
}

Pooled Pool(const EnvoyRequest& request, std::vector<Attribute>& attributes) {
  Pooled pooled;
  attributes.clear();
  for (const EnvoyDescriptor& descriptor : request.descriptors()) {
    const uint64_t cost = CostOf(descriptor, request);
    pooled.cost = std::max(pooled.cost, cost);
    if (descriptor.is_negative_hits()) pooled.refund = std::max(pooled.refund.value_or(0), cost);
    for (const auto& entry : descriptor.entries()) {
      if (!ReadBuiltIn(entry.key(), entry.value(), descriptor, pooled)) {
        attributes.push_back({.name = entry.key(), .value = entry.value()});
      }
    }
  }
  pooled.call.attributes = attributes;
  return pooled;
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

  if (!pooled.release && pooled.meters.empty()) {
    if (pooled.refund) {
      question.purpose = Purpose::kRefund;
      question.cost = *pooled.refund;
    }
    return limiter_.Prepare(domain, question, decisions.Add());
  }

  // Envoy sends all of a request's end-of-stream descriptors in one call.
  absl::Status status;
  if (pooled.release) {
    question.purpose = Purpose::kRelease;
    status = limiter_.Prepare(domain, question, decisions.Add());
  }
  for (const auto& [name, descriptor] : pooled.meters) {
    question.purpose = descriptor->is_negative_hits() ? Purpose::kRefund : Purpose::kReport;
    question.meter = name;
    question.cost = descriptor->has_hits_addend() ? CostOf(*descriptor, request) : pooled.cost;
    status.Update(limiter_.Prepare(domain, question, decisions.Add()));
  }
  return status;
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
