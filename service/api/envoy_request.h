#pragma once

#include <vector>

#include "absl/status/status.h"
#include "service/api/calls_in_flight.h"
#include "service/api/envoy_messages.h"
#include "service/limiter/limiter.h"

namespace penstock {

// Turns Envoy's requests into prepared decisions, reusing its memory.
class EnvoyRequestReader {
 public:
  explicit EnvoyRequestReader(const Limiter& limiter) : limiter_(limiter) {}

  // Adds one decision for an ordinary call, one for each sound release, report and refund of
  // an end-of-stream call, and none for an unknown domain.
  absl::Status Prepare(const EnvoyRequest& request, Micros max_delay, Decisions& decisions);

  // Whether the request last prepared has the entry `refundable`.
  bool refundable() const { return refundable_; }

 private:
  absl::Status CheckShape(const EnvoyRequest& request) const;
  absl::Status PreparePolicy(const Domain& domain, const EnvoyRequest& request, Micros max_delay,
                             Decisions& decisions);
  absl::Status PrepareDescriptors(const Domain& domain, const EnvoyRequest& request,
                                  Micros max_delay, Decision& decision);

  const Limiter& limiter_;
  std::vector<Attribute> attributes_;
  std::vector<DescriptorRequest> descriptors_;
  bool refundable_ = false;
};

}  // namespace penstock
