#pragma once

#include <span>

#include "service/api/envoy_messages.h"
#include "service/api/envoy_service.h"
#include "service/limiter/decision.h"

namespace penstock {

// Fills a clear `response` from the decisions that EnvoyRequestReader prepared
// for a request of `descriptor_count` descriptors. Returns how long to hold it.
Micros WriteEnvoyResponse(std::span<const Decision> decisions, int descriptor_count,
                          const EnvoyOptions& options, EnvoyResponse& response);

}  // namespace penstock
