#pragma once

#include "service/api/http_exchange.h"
#include "service/api/unary_call.h"
#include "service/limiter/matcher.h"

namespace penstock {

// Serves Envoy's ShouldRateLimit, which `envoy` is, with both messages in Protobuf's JSON.
void ServeEnvoyJson(HttpExchange& exchange, UnaryMethod& envoy, const Matcher& matcher);

}  // namespace penstock
