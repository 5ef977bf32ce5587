#include "service/api/http_json.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "envoy/service/ratelimit/v3/rls.pb.h"
#include "google/protobuf/json/json.h"
#include "service/api/http_status.h"

namespace penstock {
namespace {

using envoy::service::ratelimit::v3::RateLimitRequest;
using envoy::service::ratelimit::v3::RateLimitResponse;

// An HTTP request in the form of a gRPC call. It owns itself until it is ended, which may be after
// the handler returns.
class JsonCall final : public UnaryCall {
 public:
  JsonCall(HttpExchange& exchange, std::string_view request)
      : exchange_(exchange), request_(request) {}

  std::string_view request() const override { return request_; }
  Micros max_hold() const override { return exchange_.max_hold(); }

  void Reply(const google::protobuf::MessageLite& message, Micros hold) override {
    const auto& response = google::protobuf::DownCastMessage<RateLimitResponse>(message);
    std::string body;
    if (const absl::Status printed = google::protobuf::json::MessageToJsonString(response, &body);
        printed.ok()) {
      const int status = response.overall_code() == RateLimitResponse::OVER_LIMIT ? 429 : 200;
      exchange_.Respond({.status = status, .content_type = kJsonType, .body = body}, hold);
    } else {
      RespondWithText(exchange_, 500, absl::StrCat(printed.message(), "\n"));
    }
    delete this;
  }

  void Fail(const absl::Status& status) override {
    RespondWithText(exchange_, HttpStatusOf(status), absl::StrCat(status.message(), "\n"));
    delete this;
  }

 private:
  HttpExchange& exchange_;
  const std::string_view request_;
};

}  // namespace

void ServeEnvoyJson(HttpExchange& exchange, UnaryMethod& envoy, const Matcher& matcher) {
  // Protobuf reads JSON at tens of megabytes a second, and the worker's other calls wait meanwhile.
  constexpr size_t kMaxBodyBytes = size_t{128} << 10;
  if (exchange.body().size() > kMaxBodyBytes) {
    matcher.Reject(Rejection::kJsonTooLarge);
    RespondWithText(exchange, 413, "the body is over 128 KiB\n");
    return;
  }
  RateLimitRequest request;
  if (const absl::Status parsed =
          google::protobuf::json::JsonStringToMessage(exchange.body(), &request);
      !parsed.ok()) {
    matcher.Reject(Rejection::kMalformed);
    RespondWithText(exchange, 400,
                    absl::StrCat("the body is not a RateLimitRequest: ", parsed.message(), "\n"));
    return;
  }
  const std::string serialised = request.SerializeAsString();
  envoy.handler(*new JsonCall(exchange, serialised));
}

}  // namespace penstock
