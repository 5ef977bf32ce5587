#include "service/api/envoy_service.h"

#include <memory>
#include <utility>

#include "service/api/calls_in_flight.h"
#include "service/api/envoy_metadata.h"
#include "service/api/envoy_request.h"
#include "service/api/envoy_response.h"
#include "service/api/reused_message.h"

namespace penstock {
namespace {

class EnvoyService {
 public:
  EnvoyService(Limiter& limiter, EnvoyOptions options)
      : limiter_(limiter), options_(std::move(options)), calls_(limiter), reader_(limiter) {}

  void ShouldRateLimit(UnaryCall& call) {
    if (const absl::Status parsed = request_.Parse(call.request()); !parsed.ok()) {
      limiter_.Reject(Rejection::kMalformed);
      call.Fail(parsed);
      return;
    }
    const auto prepare = [&](Decisions& decisions) {
      return reader_.Prepare(*request_, call.max_hold(), decisions);
    };
    calls_.Run(call, prepare, AnswerTo(*request_));
  }

 private:
  // The request is gone by the time a shared store answers.
  CallsInFlight::Answer AnswerTo(const EnvoyRequest& request) {
    const int count = request.descriptors_size();
    if (!options_.dynamic_metadata) {
      return [this, count](UnaryCall& call, std::span<const Decision> decisions) {
        response_.Clear();
        call.Reply(response_, WriteEnvoyResponse(decisions, count, options_, response_));
      };
    }
    return [this, count, echo = EchoOf(request)](UnaryCall& call,
                                                 std::span<const Decision> decisions) {
      response_.Clear();
      *response_.mutable_dynamic_metadata() = echo;
      call.Reply(response_, WriteEnvoyResponse(decisions, count, options_, response_));
    };
  }

  Limiter& limiter_;
  const EnvoyOptions options_;
  CallsInFlight calls_;
  EnvoyRequestReader reader_;
  ReusedMessage<EnvoyRequest> request_;
  EnvoyResponse response_;
};

}  // namespace

UnaryMethod EnvoyMethod(Limiter& limiter, EnvoyOptions options) {
  return {.path = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
          .handler = [service = std::make_unique<EnvoyService>(limiter, std::move(options))](
                         UnaryCall& call) { service->ShouldRateLimit(call); }};
}

}  // namespace penstock
