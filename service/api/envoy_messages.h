#pragma once

#include <array>
#include <chrono>

#include "envoy/service/ratelimit/v3/rls.pb.h"
#include "service/base/time.h"

namespace penstock {

using EnvoyRequest = envoy::service::ratelimit::v3::RateLimitRequest;
using EnvoyResponse = envoy::service::ratelimit::v3::RateLimitResponse;
using EnvoyDescriptor = envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;

// The length of each of Envoy's units, by its number. A request's override has
// the same numbers, less the week.
inline constexpr std::array<Micros, 8> kEnvoyUnits = {
    Micros::zero(),       std::chrono::seconds(1), std::chrono::minutes(1), std::chrono::hours(1),
    std::chrono::days(1), std::chrono::days(30),   std::chrono::days(365),  std::chrono::days(7)};

}  // namespace penstock
