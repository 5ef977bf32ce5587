#include "service/api/envoy_service.h"

#include <memory>
#include <string>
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
    calls_.Run(call, [&](Decisions& decisions, CallsInFlight::Answer& answer) {
      const absl::Status status = reader_.Prepare(*request_, call.max_hold(), decisions);
      answer = AnswerTo(*request_, reader_.refundable());
      return status;
    });
  }

 private:
  // The request is gone by the time a shared store answers.
  CallsInFlight::Answer AnswerTo(const EnvoyRequest& request, bool refundable) {
    const int count = request.descriptors_size();
    if (!options_.dynamic_metadata) {
      return [this, count, refundable](UnaryCall& call, std::span<const Decision> decisions) {
        response_.Clear();
        Answer(call, decisions, count, refundable);
      };
    }
    return [this, count, refundable, echo = EchoOf(request)](UnaryCall& call,
                                                             std::span<const Decision> decisions) {
      response_.Clear();
      *response_.mutable_dynamic_metadata() = echo;
      Answer(call, decisions, count, refundable);
    };
  }

  void Answer(UnaryCall& call, std::span<const Decision> decisions, int count, bool refundable) {
    const Micros hold = WriteEnvoyResponse(decisions, count, options_, response_);
    if (!decisions.empty() && decisions.back().charged()) {
      if (refundable) AddChargedAt(decisions.back(), response_);
      // Envoy makes no end-of-stream call for a request that ends while its check is pending.
      lease_.clear();
      AppendLease(decisions.back(), lease_);
      if (!lease_.empty()) call.SetUndoToken(lease_);
    }
    call.Reply(response_, hold);
  }

  Limiter& limiter_;
  const EnvoyOptions options_;
  CallsInFlight calls_;
  EnvoyRequestReader reader_;
  ReusedMessage<EnvoyRequest> request_;
  EnvoyResponse response_;
  std::string lease_;
};

}  // namespace

UnaryMethod EnvoyMethod(Limiter& limiter, EnvoyOptions options) {
  return {.path = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
          .handler = [service = std::make_unique<EnvoyService>(limiter, std::move(options))](
                         UnaryCall& call) { service->ShouldRateLimit(call); },
          .undo = [&limiter](std::string_view lease) { limiter.Abandon(lease); }};
}

}  // namespace penstock
