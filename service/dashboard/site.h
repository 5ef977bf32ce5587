#pragma once

#include <optional>
#include <string_view>

#include "service/net/http_exchange.h"

namespace penstock {

// A response with the headers that keep the dashboard to itself: it may load nothing from
// elsewhere, and nothing may frame or cache it. The views must outlive it.
HttpResponse SiteResponse(int status, std::string_view content_type, std::string_view body);

// The built-in file at `path`, if there is one.
std::optional<HttpResponse> SiteFile(std::string_view path);

// Of "host" or "host:port".
bool IsLoopback(std::string_view authority);

}  // namespace penstock
