#include "service/api/native_service.h"

#include <chrono>
#include <memory>
#include <span>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "penstock/v1/rate_limiter.pb.h"
#include "service/api/native_response.h"
#include "service/api/request_limits.h"
#include "service/api/reused_message.h"
#include "service/limiter/grant.h"

namespace penstock {
namespace {

// Turns the messages of penstock.v1.RateLimiter into charges.
class NativeReader {
 public:
  explicit NativeReader(Matcher& matcher) : matcher_(matcher) {}

  absl::Status Match(const v1::ShouldRateLimitRequest& question, ChargesBatch& batch) {
    if (const absl::Status read = ReadAmounts(question.reserve()); !read.ok()) return read;
    absl::Status status = MatchCall(question,
                                    {.purpose = question.peek() ? Purpose::kPeek : Purpose::kCall,
                                     .cost = question.has_cost() ? question.cost() : 1,
                                     .priced = !question.has_cost(),
                                     .grant_name = static_cast<int64_t>(random_() % kLeaseRange),
                                     .estimates = amounts_},
                                    batch);
    if (status.ok()) batch.all().back().sends_all_limits = question.all_limits();
    return status;
  }

  absl::Status Match(const v1::ShouldRateLimitBatchRequest& questions, ChargesBatch& batch) {
    if (questions.requests_size() > kMaxBatch) {
      return matcher_.Reject(Rejection::kBatchTooLarge,
                             absl::ResourceExhaustedError(absl::StrCat("a batch may have at most ",
                                                                       kMaxBatch, " requests")));
    }
    for (int i = 0; i < questions.requests_size(); ++i) {
      if (const absl::Status status = Match(questions.requests(i), batch); !status.ok()) {
        return {status.code(), absl::StrCat("requests[", i, "]: ", status.message())};
      }
    }
    return absl::OkStatus();
  }

  absl::Status Match(const v1::SettleRequest& settlement, ChargesBatch& batch) {
    if (const absl::Status read = ReadAmounts(settlement.amounts()); !read.ok()) return read;
    return MatchLease(settlement.lease_id(), Purpose::kRelease, batch,
                      {.amounts = amounts_, .status = settlement.status()});
  }

  absl::Status Match(const v1::ReleaseRequest& release, ChargesBatch& batch) {
    return MatchLease(release.lease_id(), Purpose::kRelease, batch);
  }

  absl::Status Match(const v1::RenewRequest& renewal, ChargesBatch& batch) {
    return MatchLease(renewal.lease_id(), Purpose::kRenew, batch);
  }

  absl::Status Match(const v1::ReportRequest& report, ChargesBatch& batch) {
    return MatchCall(
        report, {.purpose = Purpose::kReport, .cost = report.amount(), .meter = report.meter()},
        batch);
  }

  absl::Status Match(const v1::RefundRequest& refund, ChargesBatch& batch) {
    const google::protobuf::Timestamp& time = refund.charged_at();
    if (time.seconds() < 0 || time.seconds() >= kMaxChargedAtSeconds || time.nanos() < 0 ||
        time.nanos() >= std::nano::den) {
      return Malformed("charged_at must come from the call's answer");
    }
    const Micros charged_at = std::chrono::seconds(time.seconds()) + Micros(time.nanos() / 1000);
    // Zero is what a client reads from an answer that charged nothing.
    const bool charged_nothing = refund.has_charged_at() && charged_at == Micros::zero();
    return MatchCall(refund,
                     {.purpose = Purpose::kRefund,
                      .cost = charged_nothing ? 0 : refund.amount(),
                      .meter = refund.meter(),
                      .charged_at = charged_at},
                     batch);
  }

 private:
  absl::Status Malformed(std::string_view message) const {
    return matcher_.Reject(Rejection::kMalformed, absl::InvalidArgumentError(message));
  }

  absl::Status ReadAmounts(const google::protobuf::Map<std::string, uint64_t>& by_meter) {
    amounts_.clear();
    if (by_meter.empty()) return absl::OkStatus();
    if (std::cmp_greater(by_meter.size(), kMaxAttributes)) {
      return Malformed(absl::StrCat("a call may name at most ", kMaxAttributes, " meters"));
    }
    for (const auto& [meter, units] : by_meter) amounts_.push_back({meter, units});
    return absl::OkStatus();
  }

  // Completes `request` with who called what, from any message that says so.
  template <typename Message>
  absl::Status MatchCall(const Message& message, PolicyRequest request, ChargesBatch& batch) {
    const absl::StatusOr<const Domain*> domain = matcher_.FindDomain(message.domain());
    if (!domain.ok()) return domain.status();
    if (!message.ip().empty() && !IsAddress(message.ip())) {
      return Malformed("ip must be an IPv4 or IPv6 address, with no port");
    }
    if (!SetEndpoint(message.endpoint(), request.call)) {
      return Malformed(R"(endpoint must be an optional method and a path: "GET /v1/links")");
    }
    if (message.attributes_size() > kMaxAttributes) {
      return matcher_.Reject(Rejection::kTooManyAttributes,
                             absl::ResourceExhaustedError(absl::StrCat(
                                 "a call may have at most ", kMaxAttributes, " attributes")));
    }
    attributes_.clear();
    for (const auto& [name, value] : message.attributes()) {
      attributes_.push_back({.name = name, .value = value});
    }
    request.call.key = message.key();
    request.call.ip = message.ip();
    request.call.attributes = attributes_;
    return matcher_.Match(**domain, request, batch.Add());
  }

  // Text that is no lease id names a grant that holds nothing, which is no error.
  absl::Status MatchLease(std::string_view id, Purpose purpose, ChargesBatch& batch,
                          const Ending& ending = {}) const {
    matcher_.Match(ParseLeaseId(id).value_or(Grant()), purpose, batch.Add(), ending);
    return absl::OkStatus();
  }

  Matcher& matcher_;
  // Whoever knows a grant's name can settle it, so names are not guessable.
  absl::BitGen random_;
  std::vector<Attribute> attributes_;
  std::vector<MeterAmount> amounts_;
};

// One method of the service, with the messages that it reuses.
template <typename RequestMessage, typename ResponseMessage>
class NativeMethod {
 public:
  static UnaryMethod Named(std::string_view name, Limiter& limiter) {
    return {.path = absl::StrCat("/penstock.v1.RateLimiter/", name),
            .handler = [method = std::make_unique<NativeMethod>(limiter)](UnaryCall& call) {
              method->Serve(call);
            }};
  }

  explicit NativeMethod(Limiter& limiter) : limiter_(limiter), reader_(limiter.matcher()) {}

 private:
  void Serve(UnaryCall& call) {
    if (absl::Status parsed = request_.Parse(call.request()); !parsed.ok()) {
      return call.Fail(limiter_.matcher().Reject(Rejection::kMalformed, std::move(parsed)));
    }
    ChargesBatch& batch = limiter_.NewBatch();
    if (const absl::Status matched = reader_.Match(*request_, batch); !matched.ok()) {
      return call.Fail(matched);
    }
    limiter_.Decide(batch,
                    [this, &call](const absl::Status& status, std::span<const Decision> decisions) {
                      if (!status.ok()) return call.Fail(status);
                      response_.Clear();
                      WriteResponse(decisions, response_);
                      call.Reply(response_, Micros::zero());
                    });
  }

  Limiter& limiter_;
  NativeReader reader_;
  ReusedMessage<RequestMessage> request_;
  ResponseMessage response_;
};

}  // namespace

std::vector<UnaryMethod> NativeMethods(Limiter& limiter) {
  std::vector<UnaryMethod> methods;
  methods.push_back(NativeMethod<v1::ShouldRateLimitRequest, v1::ShouldRateLimitResponse>::Named(
      "ShouldRateLimit", limiter));
  methods.push_back(
      NativeMethod<v1::ShouldRateLimitBatchRequest, v1::ShouldRateLimitBatchResponse>::Named(
          "ShouldRateLimitBatch", limiter));
  methods.push_back(NativeMethod<v1::SettleRequest, v1::SettleResponse>::Named("Settle", limiter));
  methods.push_back(
      NativeMethod<v1::ReleaseRequest, v1::ReleaseResponse>::Named("Release", limiter));
  methods.push_back(NativeMethod<v1::RenewRequest, v1::RenewResponse>::Named("Renew", limiter));
  methods.push_back(NativeMethod<v1::ReportRequest, v1::ReportResponse>::Named("Report", limiter));
  methods.push_back(NativeMethod<v1::RefundRequest, v1::RefundResponse>::Named("Refund", limiter));
  return methods;
}

}  // namespace penstock
