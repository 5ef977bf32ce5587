#include "service/api/http_status.h"

#include <array>

namespace penstock {

void RespondWithText(HttpExchange& exchange, int status, std::string_view text) {
  constexpr std::array<HttpHeader, 1> kHeaders = {
      {{.name = "X-Content-Type-Options", .value = "nosniff"}}};
  exchange.Respond({.status = status,
                    .content_type = "text/plain; charset=utf-8",
                    .headers = kHeaders,
                    .body = text},
                   Micros::zero());
}

int HttpStatusOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kResourceExhausted:
      return 400;
    default:
      return 503;
  }
}

}  // namespace penstock
