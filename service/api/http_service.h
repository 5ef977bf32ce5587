#pragma once

#include "absl/functional/any_invocable.h"
#include "service/api/http_exchange.h"
#include "service/api/unary_call.h"
#include "service/limiter/limiter.h"

namespace penstock {

// What the HTTP port passes on to other parts.
struct HttpBackends {
  // For /json.
  UnaryMethod envoy;
  HttpHandler metrics;
  absl::AnyInvocable<bool()> is_healthy;
};

// /auth, /sandbox, /json, /healthcheck and /metrics, for the thread that owns `limiter`.
HttpHandler HttpService(Limiter& limiter, HttpBackends backends);

}  // namespace penstock
