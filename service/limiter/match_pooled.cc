// Matches Envoy's descriptors against a policy, by pooling their entries into who calls what.

#include <algorithm>
#include <chrono>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "service/limiter/matcher.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr int kSecondsBetweenWarnings = 10;

// What the descriptors of a request say between them.
struct Pooled {
  // A report to a meter, or a refund to a meter or to the ordinary limits.
  struct Amount {
    Purpose purpose;
    std::string_view meter;
    uint64_t units;
    bool has_own_units;
  };

  std::optional<std::string_view> lease_id;
  std::optional<std::string_view> release;
  std::string_view charged_at;
  bool refundable = false;
  absl::InlinedVector<Amount, 2> amounts;
  // The largest cost among the descriptors that are no report or refund.
  uint64_t cost = 0;
  // Whether any of those came with a cost above zero.
  bool has_own_cost = false;
};

void KeepFirst(std::string_view value, std::string_view& field) {
  if (field.empty()) field = value;
}

// Returns false for `meter` and for a custom attribute.
bool ReadBuiltIn(const Attribute& entry, Call& call, Pooled& pooled) {
  const auto& [name, value] = entry;
  if (name == "key") {
    KeepFirst(value, call.key);
  } else if (name == "remote_address" || name == "ip") {
    KeepFirst(value, call.ip);
  } else if (name == "method") {
    KeepFirst(value, call.method);
  } else if (name == "path") {
    KeepFirst(value, call.path);
  } else if (name == "endpoint") {
    if (call.path.empty() && !SetEndpoint(value, call)) call.path = value;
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
void AddAmount(std::string_view meter, const DescriptorRequest& descriptor, Pooled& pooled) {
  const Purpose purpose = descriptor.refund ? Purpose::kRefund : Purpose::kReport;
  for (Pooled::Amount& amount : pooled.amounts) {
    if (amount.purpose != purpose || amount.meter != meter) continue;
    if (meter.empty()) amount.units = std::max(amount.units, descriptor.cost);
    return;
  }
  pooled.amounts.push_back({purpose, meter, descriptor.cost, descriptor.has_own_cost});
}

// Fills in `call`, whose custom attributes go in `attributes`.
Pooled Pool(std::span<const DescriptorRequest> descriptors, Call& call,
            std::vector<Attribute>& attributes) {
  Pooled pooled;
  attributes.clear();
  for (const DescriptorRequest& descriptor : descriptors) {
    bool names_meter = false;
    for (const Attribute& entry : descriptor.entries) {
      if (ReadBuiltIn(entry, call, pooled)) continue;
      if (entry.name == "meter") {
        names_meter = true;
        AddAmount(entry.value, descriptor, pooled);
      } else {
        attributes.push_back(entry);
      }
    }
    if (names_meter) continue;
    if (descriptor.refund) {
      AddAmount("", descriptor, pooled);
    } else {
      pooled.cost = std::max(pooled.cost, descriptor.cost);
      pooled.has_own_cost |= !descriptor.priced && descriptor.cost > 0;
    }
  }
  call.attributes = attributes;
  call.key_from_header = true;
  return pooled;
}

// Returns zero unless `text` could be the `charged_at` of our dynamic metadata.
Micros ParseChargedAt(std::string_view text) {
  int64_t micros = 0;
  const bool valid = absl::SimpleAtoi(text, &micros) && micros > 0 &&
                     Micros(micros) < std::chrono::seconds(kMaxChargedAtSeconds);
  return Micros(valid ? micros : 0);
}

}  // namespace

absl::Status Matcher::MatchPooled(const Domain& domain,
                                  std::span<const DescriptorRequest> descriptors, Micros max_delay,
                                  ChargesBatch& batch) {
  PolicyRequest request = {.max_delay = max_delay};
  const Pooled pooled = Pool(descriptors, request.call, attributes_);
  request.cost = pooled.cost;
  request.priced = pooled.cost > 0 && !pooled.has_own_cost;
  if (const auto name = pooled.lease_id ? pooled.lease_id : pooled.release) {
    request.grant_name = GrantName(*name);
  }
  absl::Status error;
  const auto add_job = [&] {
    Charges& charges = batch.Add();
    const absl::Status status = Match(domain, request, charges);
    charges.sends_charged_at = pooled.refundable;
    if (status.ok()) return;
    batch.RemoveLast();
    // Envoy discards the answer to an end-of-stream call, so only the log can say what is wrong.
    LOG_EVERY_N_SEC(WARNING, kSecondsBetweenWarnings)
        << "Ignored a report or refund from Envoy: " << status.message();
    if (absl::IsNotFound(status) || request.meter.empty()) error = status;
  };

  // Envoy sends all of a request's end-of-stream descriptors in one call. Each job is judged alone.
  if (pooled.release) request.purpose = Purpose::kRelease;
  if (pooled.release || pooled.amounts.empty()) add_job();
  for (const auto& [purpose, meter, units, has_own_units] : pooled.amounts) {
    const bool is_refund = purpose == Purpose::kRefund;
    request.purpose = purpose;
    request.meter = meter;
    request.priced = false;
    request.cost = has_own_units || meter.empty() ? units : std::max(units, pooled.cost);
    request.charged_at = is_refund ? ParseChargedAt(pooled.charged_at) : Micros::zero();
    if (is_refund && request.charged_at == Micros::zero()) {
      // The call may have been refused: Envoy sends its refund after a 429 too.
      Reject(Rejection::kRefundWithoutChargedAt);
      LOG_EVERY_N_SEC(WARNING, kSecondsBetweenWarnings)
          << "Ignored a refund from Envoy to domain " << Quoted(domain.name)
          << ": it needs the entry charged_at, copied from the dynamic metadata of a call with the"
             " entry refundable";
    } else {
      add_job();
    }
  }
  // A call that fails must have changed nothing.
  return batch.all().empty() ? error : absl::OkStatus();
}

}  // namespace penstock
