#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "service/api/envoy_messages.h"
#include "service/limiter/decision.h"

namespace penstock {

// Fills a clear `response` for a request that no limit applies to.
void WriteAllOk(size_t descriptor_count, EnvoyResponse& response);

// Fills a clear `response` from a decision. `header_names` are as in EnvoyOptions.
void WriteEnvoyResponse(const Decision& decision, std::span<const std::string> header_names,
                        EnvoyResponse& response);

}  // namespace penstock
