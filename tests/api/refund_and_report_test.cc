// What follows a call: refunds and reports, through both services.

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "tests/api/sidecar.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kRefundOne = "is_negative_hits: true hits_addend {value: 1}";

std::string FiveAnHour(std::string_view algorithm = "fixed_window") {
  return absl::StrCat("rules: [{name: r, per: [key], limit: 5/hour, algorithm: ", algorithm, "}]");
}

template <typename Answer>
std::string ChargedAt(const Answer& answer) {
  return absl::StrCat(" charged_at {seconds: ", answer.charged_at().seconds(),
                      " nanos: ", answer.charged_at().nanos(), "}");
}

// Empty if there is none.
std::string ChargedAt(const EnvoyResponse& answer) {
  const auto& fields = answer.dynamic_metadata().fields();
  return fields.contains("charged_at") ? fields.at("charged_at").string_value() : "";
}

absl::StatusOr<v1::RefundResponse> Refund(Sidecar& sidecar, const std::string& fields) {
  return sidecar.Try<v1::RefundResponse, v1::RefundRequest>("Refund", "key: 'k' " + fields);
}

absl::StatusOr<v1::ReportResponse> Report(Sidecar& sidecar, const std::string& fields) {
  return sidecar.Try<v1::ReportResponse, v1::ReportRequest>("Report", "meter: 'tokens' " + fields);
}

EnvoyResponse AskRefundably(Sidecar& sidecar, const std::string& fields = "") {
  return sidecar.Envoy({{"key", "k"}, {"refundable", "yes"}}, fields);
}

TEST(Refund, DoesNotCreditTheNextWindow) {
  Sidecar sidecar(FiveAnHour());
  const std::string native = ChargedAt(sidecar.At(1h - 1us).Check());
  const std::string envoy = ChargedAt(AskRefundably(sidecar));
  const std::string in_this_window = ChargedAt(sidecar.At(1h).Check());
  EXPECT_EQ(sidecar.Passes(5), 4);

  EXPECT_EQ(Refund(sidecar, "amount: 1" + native)->remaining(), 0);
  sidecar.Envoy({{"key", "k"}, {"charged_at", envoy}}, kRefundOne);
  EXPECT_EQ(sidecar.Passes(1), 0);
  EXPECT_EQ(Refund(sidecar, "amount: 1" + in_this_window)->remaining(), 1);
}

TEST(Refund, RemovesTheMarksOfItsOwnTimeFromASlidingLog) {
  Sidecar sidecar(FiveAnHour("sliding_log"));
  const std::string first = ChargedAt(sidecar.At(1us).Check("key: 'k' cost: 2"));
  EXPECT_EQ(sidecar.At(30min).Passes(3), 3);
  EXPECT_EQ(Refund(sidecar, "amount: 2" + first)->remaining(), 2);
  EXPECT_EQ(sidecar.At(61min).Passes(5), 2);
}

TEST(Refund, WithoutATimeGivesBackTheNewestUse) {
  Sidecar sidecar(FiveAnHour());
  EXPECT_EQ(sidecar.Passes(5), 5);
  EXPECT_EQ(Refund(sidecar, "amount: 2")->remaining(), 2);
}

TEST(Refund, GivesNothingForAnAnswerThatChargedNothing) {
  for (const char* algorithm : {"token_bucket", "fixed_window", "sliding_log", "sliding_counter"}) {
    Sidecar sidecar(FiveAnHour(algorithm));
    EXPECT_FALSE(sidecar.Check("key: 'k' peek: true").has_charged_at());
    EXPECT_EQ(sidecar.Passes(5), 5);
    const auto refusal = sidecar.Check();
    EXPECT_FALSE(refusal.has_charged_at());
    EXPECT_EQ(Refund(sidecar, "amount: 1" + ChargedAt(refusal))->remaining(), 0) << algorithm;
  }
}

TEST(Refund, RejectsATimeThatNoAnswerHas) {
  Sidecar sidecar(FiveAnHour());
  for (const std::string time :
       {"seconds: -1", "seconds: 9223372036854775807", "nanos: -1", "nanos: 1000000000"}) {
    EXPECT_EQ(Refund(sidecar, "amount: 1 charged_at {" + time + "}").status().code(),
              absl::StatusCode::kInvalidArgument);
  }
}

TEST(RefundFromEnvoy, EarnsNothingAfterARefusal) {
  Sidecar sidecar(FiveAnHour());
  int passed = 0;
  for (int call = 0; call < 60; ++call) {
    const EnvoyResponse answer = AskRefundably(sidecar);
    EXPECT_EQ(ChargedAt(answer).empty(), !IsOk(answer));
    passed += IsOk(answer) ? 1 : 0;
    if (!IsOk(answer)) sidecar.Envoy({{"key", "k"}}, kRefundOne);
  }
  EXPECT_EQ(passed, 5);
  EXPECT_EQ(sidecar.rejections, std::vector(55, Rejection::kRefundWithoutChargedAt));
}

TEST(RefundFromEnvoy, IgnoresATimeThatWeCannotHaveSent) {
  Sidecar sidecar(FiveAnHour());
  EXPECT_EQ(sidecar.Passes(5), 5);
  for (const char* time : {"", "0", "-1", "-", "now", "1.5", "9223372036854775807"}) {
    EXPECT_TRUE(IsOk(sidecar.Envoy({{"key", "k"}, {"charged_at", time}}, kRefundOne)));
    EXPECT_EQ(sidecar.Passes(1), 0) << time;
  }
}

TEST(RefundFromEnvoy, GetsItsTimeOnlyOnRequestAndOnlyForACharge) {
  Sidecar sidecar(FiveAnHour());
  EXPECT_FALSE(sidecar.Envoy({{"key", "k"}}).has_dynamic_metadata());
  EXPECT_EQ(ChargedAt(AskRefundably(sidecar, "hits_addend {}")), "");
  EXPECT_NE(ChargedAt(AskRefundably(sidecar)), "");
}

constexpr const char* kAllJobs = R"(rules:
  - {name: calls, per: [key], limit: 5/hour, algorithm: fixed_window}
  - {name: tokens, per: [key], when: {endpoint: /chat}, limit: 100/day, meter: tokens}
  - {name: bytes, per: [key], limit: 100/day, meter: bytes}
  - {name: slots, per: [key], concurrent: 1})";

class EndOfStream : public testing::Test {
 protected:
  using Descriptors = std::vector<std::pair<Entries, std::string>>;

  // Releases the slot of the fixture's call, along with `jobs`.
  void End(Descriptors jobs) {
    jobs.push_back({{{"key", "k"}, {"release", "a"}}, ""});
    EXPECT_TRUE(IsOk(sidecar_.Envoy(RequestOf(jobs))));
    EXPECT_EQ(sidecar_.Passes(1, "key: 'k' peek: true"), 1) << "the slot is still held";
  }

  int64_t Left(const std::string& meter) {
    return Refund(sidecar_, "endpoint: '/chat' meter: '" + meter + "'")->remaining();
  }

  Sidecar sidecar_{kAllJobs};
  const std::string charged_at_ =
      ChargedAt(sidecar_.Envoy({{"key", "k"}, {"lease_id", "a"}, {"refundable", ""}}));
};

TEST_F(EndOfStream, ReleasesRefundsAndReportsBesideAnUnknownMeter) {
  End({{{{"meter", "nothing"}}, "hits_addend {value: 50}"},
       {{{"charged_at", charged_at_}}, kRefundOne},
       {{{"meter", "bytes"}}, "hits_addend {value: 30}"}});
  EXPECT_EQ(Left(""), 5);
  EXPECT_EQ(Left("bytes"), 70);
  EXPECT_THAT(sidecar_.rejections, ElementsAre(Rejection::kUnknownMeter));
}

TEST_F(EndOfStream, ReleasesBesideAnUnmatchedReportAndAnUndatedRefund) {
  End({{{{"meter", "tokens"}}, "hits_addend {value: 50}"}, {{}, kRefundOne}});
  EXPECT_EQ(Left(""), 4);
  EXPECT_EQ(Left("tokens"), 100);
  EXPECT_THAT(sidecar_.rejections,
              ElementsAre(Rejection::kUnmatchedReport, Rejection::kRefundWithoutChargedAt));
}

TEST_F(EndOfStream, GivesEachJobItsOwnAmount) {
  End({{{{"meter", "bytes"}}, ""},
       {{{"meter", "tokens"}, {"path", "/chat"}}, "hits_addend {value: 50}"},
       {{{"meter", "tokens"}, {"charged_at", charged_at_}},
        "is_negative_hits: true hits_addend {value: 20}"}});
  EXPECT_EQ(Left(""), 4);
  EXPECT_EQ(Left("bytes"), 99);
  EXPECT_EQ(Left("tokens"), 70);
}

TEST_F(EndOfStream, FailsIfItsOnlyJobNamesAnUnknownMeter) {
  const EnvoyRequest request = RequestOf({{{{"key", "k"}, {"meter", "nothing"}}, ""}});
  EXPECT_EQ(sidecar_.Invoke("Envoy", request.SerializeAsString()).status().code(),
            absl::StatusCode::kNotFound);
}

TEST(Report, ThatMatchesNoRuleOfItsMeterIsAnError) {
  for (const std::string rule : {"per: [key], when: {endpoint: /chat}", "per: [key, endpoint]",
                                 "per: [tenant]", "per: [key], when: {tenant: acme}"}) {
    Sidecar sidecar("rules: [{name: t, limit: 100/day, meter: tokens, " + rule + "}]");
    const absl::Status status = Report(sidecar, "key: 'k' amount: 1").status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << rule;
    EXPECT_THAT(status.message(), HasSubstr("matches no rule of meter 'tokens'"));
  }
}

TEST(Report, ForACallerWhoIsUnlimitedOrExemptIsNoError) {
  for (const std::string rule :
       {"limit: plan", "limit: 9/day, unless: {plan: staff}", "limit: 9/day, when: {plan: free}"}) {
    Sidecar sidecar(
        "plans: {free: {limit: 9/day}, staff: {limit: unlimited}}\ndefault_plan: staff\n"
        "rules: [{name: t, per: [key], meter: tokens, " +
        rule + "}]");
    EXPECT_EQ(Report(sidecar, "key: 'k' amount: 1").value().rule(), "") << rule;
    EXPECT_THAT(sidecar.rejections, IsEmpty());
  }
}

TEST(Report, IsCountedThoughTheKeyWasBannedMeanwhile) {
  Sidecar sidecar(kAllJobs);
  sidecar.SetOverride("k", {.kind = Override::Kind::kBan});
  EXPECT_EQ(Report(sidecar, "key: 'k' endpoint: '/chat' amount: 30").value().remaining(), 70);
}

TEST(Report, CanBeRefundedOnlyInItsOwnWindow) {
  Sidecar sidecar(kAllJobs);
  const std::string report = "key: 'k' endpoint: '/chat' amount: 30";
  const std::string refund = "endpoint: '/chat' meter: 'tokens' amount: 10";
  const std::string yesterday = ChargedAt(*Report(sidecar, report));
  const std::string today = ChargedAt(*Report(sidecar.At(24h), report));
  EXPECT_EQ(Refund(sidecar, refund + yesterday)->remaining(), 70);
  EXPECT_EQ(Refund(sidecar, refund + today)->remaining(), 80);
}

}  // namespace
}  // namespace penstock
