#pragma once

#include "service/api/http_exchange.h"
#include "service/api/unary_call.h"
#include "service/limiter/matcher.h"

namespace penstock {

// Serves the method `envoy`, which is Envoy's ShouldRateLimit, with both messages in JSON.
void ServeEnvoyJson(HttpExchange& exchange, UnaryMethod& envoy, const Matcher& matcher);

}  // namespace penstock
