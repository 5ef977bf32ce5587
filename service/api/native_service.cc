#include "service/api/native_service.h"

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "penstock/v1/rate_limiter.pb.h"
#include "service/api/answer.h"
#include "service/api/calls_in_flight.h"
#include "service/api/request_limits.h"
#include "service/api/reused_message.h"
#include "service/limiter/lease.h"

namespace penstock {
namespace {

// For a Duration or a Timestamp, of zero or more.
template <typename Time>
void SetTime(Micros time, Time& message) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  message.set_seconds(seconds.count());
  message.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(time - seconds).count()));
}

void DescribeLimit(const Decision& decision, size_t index, v1::ShouldRateLimitResponse& response) {
  const Limit& limit = decision.charge(index).limit;
  response.set_rule(decision.rules[index]->name);
  response.set_limit(limit.count);
  if (!IsSlot(limit)) SetTime(limit.period, *response.mutable_period());
  response.set_remaining(decision.outcome(index).remaining);
  SetTime(ResetAt(decision, index), *response.mutable_reset_at());

  const RateLimitHeaders headers(decision);
  auto& map = *response.mutable_headers();
  for (const HttpHeader& header : headers.view()) map[header.name] = header.value;
}

void Describe(const Decision& decision, v1::ShouldRateLimitResponse& response) {
  response.set_verdict(decision.admitted() ? v1::VERDICT_ALLOW : v1::VERDICT_REFUSE);
  if (decision.reported) DescribeLimit(decision, *decision.reported, response);
  if (decision.shadow_refusing) {
    response.set_shadow_rule(decision.rules[*decision.shadow_refusing]->name);
  }
  if (decision.refusing) {
    const Rule& rule = *decision.rules[*decision.refusing];
    response.set_error(rule.error);
    response.set_message(rule.message);
    WriteRefusalBody(decision, *response.mutable_body());
    if (decision.retry_after != kNever) {
      SetTime(decision.retry_after, *response.mutable_retry_after());
    }
  }
  if (decision.delay > Micros::zero()) SetTime(decision.delay, *response.mutable_delay());
  if (decision.charged()) SetTime(decision.transaction.decided_at, *response.mutable_charged_at());
  if (std::string lease_id = LeaseId(decision); !lease_id.empty()) {
    response.set_lease_id(std::move(lease_id));
    SetTime(LeaseTerm(decision), *response.mutable_lease_ttl());
  }
}

// For a report or a refund.
template <typename Response>
void AnswerWithRemaining(UnaryCall& call, std::span<const Decision> decisions) {
  const Decision& decision = decisions.front();
  Response response;
  if (decision.reported) {
    response.set_rule(decision.rules[*decision.reported]->name);
    response.set_remaining(decision.outcome(*decision.reported).remaining);
  }
  if constexpr (std::is_same_v<Response, v1::ReportResponse>) {
    SetTime(decision.transaction.decided_at, *response.mutable_charged_at());
  }
  call.Reply(response, Micros::zero());
}

void AnswerRelease(UnaryCall& call, std::span<const Decision> decisions) {
  v1::ReleaseResponse response;
  response.set_released(
      std::ranges::any_of(decisions.front().transaction.outcomes, &Outcome::fits));
  call.Reply(response, Micros::zero());
}

void AnswerRenew(UnaryCall& call, std::span<const Decision> decisions) {
  const Decision& decision = decisions.front();
  // A shadow rule that was full gave no slot, and cannot take the lease away.
  bool renewed = !decision.rules.empty();
  for (size_t i = 0; i < decision.rules.size(); ++i) {
    renewed &= decision.outcome(i).fits || decision.rules[i]->shadow;
  }
  v1::RenewResponse response;
  response.set_renewed(renewed);
  if (renewed) SetTime(LeaseTerm(decision), *response.mutable_lease_ttl());
  call.Reply(response, Micros::zero());
}

class NativeService {
 public:
  explicit NativeService(Limiter& limiter) : limiter_(limiter), calls_(limiter) {}

  void ShouldRateLimit(UnaryCall& call) {
    const auto prepare = [&](Decisions& decisions) {
      const absl::Status parsed = Parse(call, question_);
      return parsed.ok() ? PrepareQuestion(*question_, decisions.Add()) : parsed;
    };
    calls_.Run(call, prepare, [this](UnaryCall& asked, std::span<const Decision> decisions) {
      answer_.Clear();
      Describe(decisions.front(), answer_);
      asked.Reply(answer_, Micros::zero());
    });
  }

  void ShouldRateLimitBatch(UnaryCall& call) {
    const auto prepare = [&](Decisions& decisions) {
      const absl::Status parsed = Parse(call, batch_);
      return parsed.ok() ? PrepareBatch(*batch_, decisions) : parsed;
    };
    calls_.Run(call, prepare, [this](UnaryCall& asked, std::span<const Decision> decisions) {
      answers_.Clear();
      for (const Decision& decision : decisions) Describe(decision, *answers_.add_responses());
      asked.Reply(answers_, Micros::zero());
    });
  }

  void Release(UnaryCall& call) { RunLease(call, release_, Purpose::kRelease, AnswerRelease); }

  void Renew(UnaryCall& call) { RunLease(call, renew_, Purpose::kRenew, AnswerRenew); }

  void Report(UnaryCall& call) {
    const auto prepare = [&](Decisions& decisions) {
      const absl::Status parsed = Parse(call, report_);
      if (!parsed.ok()) return parsed;
      return Prepare(
          *report_,
          {.purpose = Purpose::kReport, .cost = report_->amount(), .meter = report_->meter()},
          decisions.Add());
    };
    calls_.Run(call, prepare, AnswerWithRemaining<v1::ReportResponse>);
  }

  void Refund(UnaryCall& call) {
    const auto prepare = [&](Decisions& decisions) {
      const absl::Status parsed = Parse(call, refund_);
      return parsed.ok() ? PrepareRefund(*refund_, decisions.Add()) : parsed;
    };
    calls_.Run(call, prepare, AnswerWithRemaining<v1::RefundResponse>);
  }

 private:
  absl::Status Reject(Rejection reason, absl::Status status) const {
    limiter_.Reject(reason);
    return status;
  }

  template <typename Message>
  absl::Status Parse(const UnaryCall& call, ReusedMessage<Message>& message) const {
    const absl::Status status = message.Parse(call.request());
    return status.ok() ? status : Reject(Rejection::kMalformed, status);
  }

  // Completes `request` with who called what, from any message that says so.
  template <typename Message>
  absl::Status Prepare(const Message& message, PolicyRequest request, Decision& decision) {
    const absl::StatusOr<const Domain*> domain = limiter_.FindDomain(message.domain());
    if (!domain.ok()) return domain.status();
    if (!message.ip().empty() && !IsAddress(message.ip())) {
      return Reject(Rejection::kMalformed,
                    absl::InvalidArgumentError("ip must be an IPv4 or IPv6 address, with no port"));
    }
    if (!SetEndpoint(message.endpoint(), request.call)) {
      return Reject(Rejection::kMalformed,
                    absl::InvalidArgumentError(
                        R"(endpoint must be an optional method and a path: "GET /v1/links")"));
    }
    if (message.attributes_size() > kMaxAttributes) {
      return Reject(Rejection::kTooManyAttributes,
                    absl::ResourceExhaustedError(
                        absl::StrCat("a call may have at most ", kMaxAttributes, " attributes")));
    }
    attributes_.clear();
    for (const auto& [name, value] : message.attributes()) {
      attributes_.push_back({.name = name, .value = value});
    }
    request.call.key = message.key();
    request.call.ip = message.ip();
    request.call.attributes = attributes_;
    return limiter_.Prepare(**domain, request, decision);
  }

  absl::Status PrepareQuestion(const v1::ShouldRateLimitRequest& question, Decision& decision) {
    return Prepare(question,
                   {.purpose = question.peek() ? Purpose::kPeek : Purpose::kCall,
                    .cost = question.has_cost() ? question.cost() : 1,
                    .lease = static_cast<int64_t>(random_() % kLeaseRange)},
                   decision);
  }

  absl::Status PrepareBatch(const v1::ShouldRateLimitBatchRequest& batch, Decisions& decisions) {
    if (batch.requests_size() > kMaxBatch) {
      return Reject(Rejection::kBatchTooLarge,
                    absl::ResourceExhaustedError(
                        absl::StrCat("a batch may have at most ", kMaxBatch, " requests")));
    }
    for (int i = 0; i < batch.requests_size(); ++i) {
      const absl::Status status = PrepareQuestion(batch.requests(i), decisions.Add());
      if (!status.ok()) {
        return {status.code(), absl::StrCat("requests[", i, "]: ", status.message())};
      }
    }
    return absl::OkStatus();
  }

  absl::Status PrepareRefund(const v1::RefundRequest& refund, Decision& decision) {
    const google::protobuf::Timestamp& time = refund.charged_at();
    if (time.seconds() < 0 || time.seconds() >= kMaxChargedAtSeconds || time.nanos() < 0 ||
        time.nanos() >= std::nano::den) {
      return Reject(Rejection::kMalformed,
                    absl::InvalidArgumentError("charged_at must come from the call's answer"));
    }
    const Micros charged_at = std::chrono::seconds(time.seconds()) + Micros(time.nanos() / 1000);
    // Zero is what a client reads from an answer that charged nothing.
    const bool charged_nothing = refund.has_charged_at() && charged_at == Micros::zero();
    return Prepare(refund,
                   {.purpose = Purpose::kRefund,
                    .cost = charged_nothing ? 0 : refund.amount(),
                    .meter = refund.meter(),
                    .charged_at = charged_at},
                   decision);
  }

  template <typename Message>
  void RunLease(UnaryCall& call, ReusedMessage<Message>& message, Purpose purpose,
                CallsInFlight::Answer answer) {
    const auto prepare = [&](Decisions& decisions) {
      const absl::Status parsed = Parse(call, message);
      if (parsed.ok()) limiter_.PrepareLease(message->lease_id(), purpose, decisions.Add());
      return parsed;
    };
    calls_.Run(call, prepare, std::move(answer));
  }

  Limiter& limiter_;
  CallsInFlight calls_;
  // Whoever knows a lease's name can end it, so names are not guessable.
  absl::BitGen random_;
  std::vector<Attribute> attributes_;

  ReusedMessage<v1::ShouldRateLimitRequest> question_;
  ReusedMessage<v1::ShouldRateLimitBatchRequest> batch_;
  ReusedMessage<v1::ReleaseRequest> release_;
  ReusedMessage<v1::RenewRequest> renew_;
  ReusedMessage<v1::ReportRequest> report_;
  ReusedMessage<v1::RefundRequest> refund_;
  v1::ShouldRateLimitResponse answer_;
  v1::ShouldRateLimitBatchResponse answers_;
};

}  // namespace

std::vector<UnaryMethod> NativeMethods(Limiter& limiter) {
  const auto service = std::make_shared<NativeService>(limiter);
  std::vector<UnaryMethod> methods;
  const auto add = [&](std::string_view name, void (NativeService::*method)(UnaryCall&)) {
    methods.push_back(
        {.path = absl::StrCat("/penstock.v1.RateLimiter/", name),
         .handler = [service, method](UnaryCall& call) { (*service.*method)(call); }});
  };
  add("ShouldRateLimit", &NativeService::ShouldRateLimit);
  add("ShouldRateLimitBatch", &NativeService::ShouldRateLimitBatch);
  add("Release", &NativeService::Release);
  add("Renew", &NativeService::Renew);
  add("Report", &NativeService::Report);
  add("Refund", &NativeService::Refund);
  return methods;
}

}  // namespace penstock
