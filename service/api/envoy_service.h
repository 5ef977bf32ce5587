#pragma once

#include <string>
#include <vector>

#include "service/limiter/limiter.h"
#include "service/rpc/unary_call.h"

namespace penstock {

// envoyproxy/ratelimit's global switches. They apply to descriptor files only.
struct EnvoyOptions {
  // Repeats the request in the reply's dynamic metadata.
  bool dynamic_metadata = false;
  // The names of the limit, remaining and reset headers. If it is empty, none are sent.
  std::vector<std::string> header_names;
};

// Returns Envoy's RateLimitService/ShouldRateLimit, for the thread that owns `limiter`.
UnaryMethod EnvoyMethod(Limiter& limiter, EnvoyOptions options);

}  // namespace penstock
