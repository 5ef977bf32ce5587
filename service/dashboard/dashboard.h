#pragma once

#include <string_view>

#include "service/base/event_loop.h"
#include "service/net/http_exchange.h"
#include "service/observe/telemetry.h"

namespace penstock {

// Returns a handler for `loop` that serves the dashboard's page and its data. If `listen_address`
// is on loopback, it serves only requests whose Host is too.
HttpHandler DashboardHandler(Telemetry& telemetry, EventLoop& loop,
                             std::string_view listen_address);

}  // namespace penstock
