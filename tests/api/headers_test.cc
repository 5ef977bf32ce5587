// What a caller is told: the header formats, `refusal_headers` and `all_limits`.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/api/sidecar.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Pair;
using Headers = std::map<std::string, std::string>;

constexpr std::string_view kRules = R"(
rules:
  - {name: requests, per: [key], limit: [2/minute, 1000/day]}
  - {name: tokens, per: [key], limit: 6000/minute, meter: tokens}
  - {name: trial, per: [key], limit: 0/day, shadow: true}
  - {name: imports, per: [key], concurrent: 3}
)";

std::string With(std::string_view settings) { return absl::StrCat(kRules, settings); }

Headers Ask(Sidecar& sidecar, const std::string& request = "key: 'k'") {
  const v1::ShouldRateLimitResponse response = sidecar.Check(request);
  return {response.headers().begin(), response.headers().end()};
}

void Report(Sidecar& sidecar, std::string_view meter, int amount) {
  const std::string report = absl::StrCat("key: 'k' meter: '", meter, "' amount: ", amount);
  EXPECT_TRUE((sidecar.Try<v1::ReportResponse, v1::ReportRequest>("Report", report).ok()));
}

TEST(HeaderFormat, IetfListsEveryEnforcedLimit) {
  Sidecar sidecar(With("headers: ietf"));
  EXPECT_THAT(Ask(sidecar),
              ElementsAre(Pair("RateLimit", R"("requests#1";r=1;t=30, "requests#2";r=999;t=86400, )"
                                            R"("tokens";r=6000;t=0, "imports";r=2)"),
                          Pair("RateLimit-Policy",
                               R"("requests#1";q=2;w=60, "requests#2";q=1000;w=86400, )"
                               R"("tokens";q=6000;w=60, "imports";q=3;qu="concurrent-requests")")));
  Ask(sidecar);
  Report(sidecar, "tokens", 6500);
  Headers refused = Ask(sidecar);
  EXPECT_EQ(refused["Retry-After"], "30");
  EXPECT_THAT(refused["RateLimit"], HasSubstr(R"("requests#1";r=0;t=30,)"));
  EXPECT_THAT(refused["RateLimit"], HasSubstr(R"("tokens";r=0;t=6,)"));
}

TEST(HeaderFormat, IetfStaysShortAndKeepsTheRefusingLimit) {
  std::string rules = "headers: ietf\nrules:\n";
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&rules, "- {name: ", std::string(200, 'r'), i, ", per: [], limit: 9/s}\n");
  }
  Sidecar sidecar(rules + "- {name: last, per: [], limit: 0/100ms}");
  const std::string policies = Ask(sidecar)["RateLimit-Policy"];
  EXPECT_LT(policies.size(), 2400);
  EXPECT_TRUE(policies.ends_with(R"(, "last";q=0)")) << policies;
}

TEST(HeaderFormat, OpenAiHasRequestsAndTokens) {
  Sidecar sidecar(With("headers: openai"));
  Report(sidecar, "tokens", 25);
  EXPECT_THAT(Ask(sidecar), ElementsAre(Pair("x-ratelimit-limit-requests", "2"),
                                        Pair("x-ratelimit-limit-tokens", "6000"),
                                        Pair("x-ratelimit-remaining-requests", "1"),
                                        Pair("x-ratelimit-remaining-tokens", "5975"),
                                        Pair("x-ratelimit-reset-requests", "30s"),
                                        Pair("x-ratelimit-reset-tokens", "250ms")));
  EXPECT_EQ(Ask(sidecar)["x-ratelimit-reset-requests"], "1m0s");
  Headers refused = Ask(sidecar.At(1500ms));
  EXPECT_THAT(refused, IsSupersetOf({Pair("Retry-After", "29"), Pair("retry-after-ms", "28500"),
                                     Pair("x-ratelimit-reset-requests", "58.5s"),
                                     Pair("x-ratelimit-reset-tokens", "0s")}));
  EXPECT_FALSE(refused.contains("x-should-retry"));
}

TEST(HeaderFormat, AnSdkIsToldNotToRetryAfterALongWait) {
  Sidecar sidecar("headers: openai\nrules: [{name: r, per: [key], limit: 1/day}]");
  EXPECT_THAT(Ask(sidecar, "key: 'k' cost: 2"), IsSupersetOf({Pair("x-should-retry", "false")}));
  EXPECT_EQ(Ask(sidecar)["x-ratelimit-reset-requests"], "24h0m0s");
  EXPECT_EQ(Ask(sidecar.At(24h - 61s))["x-should-retry"], "false");
  EXPECT_FALSE(Ask(sidecar.At(24h - 60s)).contains("x-should-retry"));
}

TEST(HeaderFormat, AnthropicTellsInputFromOutput) {
  Sidecar sidecar(R"(
headers: anthropic
rules:
  - {name: requests, per: [key], limit: 50/day}
  - {name: images, per: [key], limit: 5/day, meter: images}
  - {name: in, per: [key], limit: 900/minute, meter: input_tokens}
  - {name: out, per: [key], limit: 600/minute, meter: output_tokens}
)");
  Report(sidecar, "output_tokens", 105);
  EXPECT_THAT(
      Ask(sidecar),
      IsSupersetOf({Pair("anthropic-ratelimit-requests-limit", "50"),
                    Pair("anthropic-ratelimit-requests-remaining", "49"),
                    Pair("anthropic-ratelimit-requests-reset", "2027-01-02T00:00:00Z"),
                    Pair("anthropic-ratelimit-tokens-remaining", "495"),
                    Pair("anthropic-ratelimit-input-tokens-limit", "900"),
                    Pair("anthropic-ratelimit-output-tokens-remaining", "495"),
                    Pair("anthropic-ratelimit-output-tokens-reset", "2027-01-01T00:00:11Z")}));
}

TEST(HeaderFormat, NoneLeavesRetryAfterAndTheRefusalsOwn) {
  Sidecar sidecar(With("headers: none\nrefusal_headers: {Access-Control-Allow-Origin: '*'}"));
  EXPECT_THAT(Ask(sidecar), IsEmpty());
  EXPECT_THAT(Ask(sidecar), IsEmpty());
  EXPECT_THAT(Ask(sidecar),
              ElementsAre(Pair("Access-Control-Allow-Origin", "*"), Pair("Retry-After", "30")));
}

TEST(HeaderFormat, ShadowModeSendsNoneAndListsNoLimit) {
  Sidecar sidecar(With("headers: [ietf, openai]\nrefusal_headers: {A: b}"), {},
                  {.shadow_mode = true});
  for (int i = 0; i < 3; ++i) EXPECT_THAT(Ask(sidecar), IsEmpty());
  EXPECT_THAT(sidecar.Check("key: 'k' all_limits: true").limits(), IsEmpty());
}

TEST(AllLimits, WithPeekIsAUsagePage) {
  Sidecar sidecar(With(""));
  EXPECT_THAT(sidecar.Check().limits(), IsEmpty());
  for (int look = 0; look < 2; ++look) {
    std::vector<std::string> rows;
    const auto page = sidecar.Check("key: 'k' peek: true all_limits: true");
    for (const v1::LimitStatus& limit : page.limits()) {
      rows.push_back(
          absl::StrCat(limit.rule(), " ", limit.remaining(), " of ", limit.limit(), "/",
                       limit.period().seconds(), " +",
                       limit.reset_at().seconds() - CeilSeconds(ManualClock::kDefaultStart)));
    }
    EXPECT_THAT(rows, ElementsAre("requests 1 of 2/60 +30", "requests 999 of 1000/86400 +86400",
                                  "tokens 6000 of 6000/60 +0", "imports 2 of 3/0 +60"));
  }
  EXPECT_THAT(sidecar.Check().limits(), IsEmpty());
}

}  // namespace
}  // namespace penstock
