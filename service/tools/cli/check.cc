#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "envoy/service/ratelimit/v3/rls.pb.h"
#include "google/protobuf/util/time_util.h"
#include "penstock/v1/rate_limiter.pb.h"
#include "service/algorithms/limit.h"
#include "service/server/options.h"
#include "service/tools/cli/call_flags.h"
#include "service/tools/cli/command.h"
#include "service/tools/cli/json.h"
#include "service/tools/cli/remote.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

using envoy::service::ratelimit::v3::RateLimitRequest;
using envoy::service::ratelimit::v3::RateLimitResponse;
using google::protobuf::util::TimeUtil;

constexpr std::string_view kDetails = R"(Examples:
  penstock check --key demo-pro --ip 203.0.113.7 --endpoint 'GET /v1/links'
  penstock check --key demo-pro --peek --json
  penstock check --domain edge --descriptor remote_address=203.0.113.7

Exits with 0 if the call is allowed, 1 if it is refused and 2 on an error.)";

Micros ToMicros(const google::protobuf::Duration& duration) {
  return Micros(TimeUtil::DurationToMicroseconds(duration));
}

std::string Headline(bool allowed, std::string_view detail) {
  return absl::StrCat(allowed ? Paint(Tone::kGood, "Allowed") : Paint(Tone::kBad, "Refused"),
                      detail.empty() ? "" : ": ", Printable(detail), "\n");
}

std::string Describe(const v1::ShouldRateLimitResponse& answer) {
  const bool allowed = answer.verdict() == v1::VERDICT_ALLOW;
  Table table;
  if (!answer.rule().empty()) {
    const auto limit = static_cast<int64_t>(answer.limit());
    table.Add({"Rule", answer.rule()});
    table.Add({"Limit", answer.has_period() ? absl::StrCat(Grouped(limit), " per ",
                                                           FormatSpan(ToMicros(answer.period())))
                                            : absl::StrCat(Grouped(limit), " at once")});
    table.Add({"Remaining", Grouped(answer.remaining())});
    const Micros reset_at(TimeUtil::TimestampToMicroseconds(answer.reset_at()));
    table.Add({"Full again", Timestamp(std::chrono::seconds(CeilSeconds(reset_at))) + " UTC"});
  }
  if (!allowed) {
    table.Add({"Retry after", answer.has_retry_after() ? FormatSpan(ToMicros(answer.retry_after()))
                                                       : "never: the call cannot fit"});
    table.Add({"Error", answer.error()});
  }
  if (ToMicros(answer.delay()) > Micros::zero()) {
    table.Add({"Wait first", FormatSpan(ToMicros(answer.delay()))});
  }
  if (!answer.lease_id().empty()) {
    table.Add({"Lease", absl::StrCat(answer.lease_id(), ", held for ",
                                     FormatSpan(ToMicros(answer.lease_ttl())))});
  }
  if (!answer.shadow_rule().empty()) {
    table.Add({"Shadow rule", answer.shadow_rule() + " would have refused"}, Tone::kWarning);
  }
  const bool unlimited = allowed && answer.rule().empty();
  return Headline(allowed, unlimited ? "no limit applies" : answer.message()) + table.Render();
}

std::string Describe(const RateLimitResponse& answer, const std::vector<std::string>& descriptors) {
  Table table(
      {{"Descriptor"}, {"Verdict"}, {"Limit"}, {"Remaining", Table::Align::kRight}, {"Resets in"}});
  const size_t count = std::min<size_t>(descriptors.size(), answer.statuses().size());
  for (size_t i = 0; i < count; ++i) {
    const RateLimitResponse::DescriptorStatus& status = answer.statuses(static_cast<int>(i));
    const std::string verdict = status.code() == RateLimitResponse::OK ? "ok" : "over";
    if (!status.has_current_limit()) {
      table.Add({descriptors[i], verdict, "none"});
      continue;
    }
    const RateLimitResponse::RateLimit& limit = status.current_limit();
    std::string text = Grouped(limit.requests_per_unit());
    if (limit.unit() != RateLimitResponse::RateLimit::UNKNOWN) {
      text += "/" + absl::AsciiStrToLower(RateLimitResponse::RateLimit::Unit_Name(limit.unit()));
    }
    if (!limit.name().empty()) absl::StrAppend(&text, " (", limit.name(), ")");
    table.Add({descriptors[i], verdict, text, Grouped(status.limit_remaining()),
               FormatSpan(ToMicros(status.duration_until_reset()))});
  }
  return Headline(answer.overall_code() == RateLimitResponse::OK, "") + table.Render();
}

class CheckCommand final : public Command {
 public:
  About about() const override {
    return {"check", "Ask a running server whether a call is allowed", kDetails};
  }

  void Declare(Flags& flags) override {
    flags.Group("The call");
    call_.Declare(flags);
    flags.Texts({"--descriptor", "K=V,K2=V2",
                 "Ask as Envoy does, with these entries; may be repeated. Needs --domain"},
                descriptors_);
    flags.Number({"--cost", "N", "Units to charge, in place of the call's price"}, cost_, 0,
                 kMaxCount);
    flags.Switch({.name = "--peek", .help = "Only ask, and charge nothing"}, peek_);
    flags.Group("The server");
    flags.Text({.name = "--grpc",
                .value = "ADDRESS",
                .help = "host:port or unix:PATH; also read from PENSTOCK_GRPC",
                .from_environment = true},
               remote_.address);
    remote_.Declare(flags);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    return descriptors_.empty() ? AskDirectly(format) : AskAsEnvoy(format);
  }

 private:
  absl::StatusOr<Exit> AskDirectly(Format format) const {
    v1::ShouldRateLimitRequest request;
    call_.Fill(request);
    if (cost_ != kNoCost) request.set_cost(static_cast<uint64_t>(cost_));
    request.set_peek(peek_);
    v1::ShouldRateLimitResponse answer;
    const absl::Status status =
        remote_.Call("/penstock.v1.RateLimiter/ShouldRateLimit", request, answer);
    if (absl::IsFailedPrecondition(status)) {
      return absl::FailedPreconditionError(absl::StrCat(
          status.message(), "\nAsk a descriptor file with --domain and --descriptor."));
    }
    if (!status.ok()) return status;
    if (format == Format::kJson) {
      PrintMessageAsJson(answer);
    } else {
      Print(Describe(answer));
    }
    return answer.verdict() == v1::VERDICT_ALLOW ? Exit::kOk : Exit::kNo;
  }

  absl::StatusOr<RateLimitRequest> EnvoyRequest() const {
    if (call_.domain.empty()) return absl::InvalidArgumentError("--descriptor needs --domain");
    if (!call_.key.empty() || !call_.ip.empty() || !call_.endpoint.empty() ||
        !call_.attributes.empty()) {
      return absl::InvalidArgumentError(
          "--descriptor does not go with --key, --ip, --endpoint or --attribute\n"
          "Write them as entries: --descriptor key=K,remote_address=A,path=P");
    }
    RateLimitRequest request;
    request.set_domain(call_.domain);
    for (const std::string& text : descriptors_) {
      auto& descriptor = *request.add_descriptors();
      if (peek_ || cost_ != kNoCost) {
        descriptor.mutable_hits_addend()->set_value(peek_ ? 0 : static_cast<uint64_t>(cost_));
      }
      if (absl::Status status = AddEntries(text, descriptor); !status.ok()) return status;
    }
    return request;
  }

  absl::StatusOr<Exit> AskAsEnvoy(Format format) const {
    const absl::StatusOr<RateLimitRequest> request = EnvoyRequest();
    if (!request.ok()) return request.status();
    RateLimitResponse answer;
    const absl::Status status = remote_.Call(
        "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit", *request, answer);
    if (!status.ok()) return status;
    if (format == Format::kJson) {
      PrintMessageAsJson(answer);
    } else {
      Print(Describe(answer, descriptors_));
    }
    return answer.overall_code() == RateLimitResponse::OK ? Exit::kOk : Exit::kNo;
  }

  static constexpr int64_t kNoCost = -1;

  CallFlags call_;
  std::vector<std::string> descriptors_;
  int64_t cost_ = kNoCost;
  bool peek_ = false;
  Remote remote_{.address = ServeOptions().grpc};
};

}  // namespace

std::unique_ptr<Command> MakeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace penstock
