#pragma once

#include "service/limiter/matcher.h"
#include "service/net/http_exchange.h"
#include "service/rpc/unary_call.h"

namespace penstock {

// Serves the method `envoy`, which is Envoy's ShouldRateLimit, with both messages in JSON.
void ServeEnvoyJson(HttpExchange& exchange, UnaryMethod& envoy, const Matcher& matcher);

}  // namespace penstock
