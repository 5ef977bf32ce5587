#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "service/net/http_exchange.h"

namespace penstock {

inline constexpr std::string_view kJsonType = "application/json";

// Responds in plain text. `text` may hold a caller's bytes: no browser will take it for a page.
void RespondWithText(HttpExchange& exchange, int status, std::string_view text);

// Returns 404 for what is not there, 400 for the caller's other faults, and 503 for the server's.
int HttpStatusOf(const absl::Status& error);

}  // namespace penstock
