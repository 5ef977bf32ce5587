// `timezone`, `billing_anchor`, `headers` and `refusal_headers` in a policy.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "service/rules/billing_anchor.h"
#include "tests/rules/rules_fixture.h"

namespace penstock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string ErrorWith(std::string_view settings) {
  return ErrorOf(absl::StrCat("domain: api\nrules: []\n", settings));
}

std::vector<std::string> Explained(TestPolicy& policy, const Call& call) {
  std::vector<std::string> limits;
  for (const RuleExplanation& rule : policy.policy().Explain(call, nullptr, policy.clock())) {
    limits.push_back(rule.limit);
  }
  return limits;
}

TEST(Schedules, MoveOnlyCalendarWindowsAndAnchorOnlyACallersOwn) {
  TestPolicy policy(R"(
timezone: Europe/Berlin
keys: {k: {billing_anchor: 2027-01-31}}
rules:
  - {name: a, per: [key], limit: [1/day, 2/month, 3/hour, 4/2d]}
  - {name: b, per: [workspace], limit: 1/year, timezone: UTC}
  - {name: c, per: [], limit: 1/month, timezone: Asia/Tokyo}
  - {name: d, per: [key], limit: 1/month, algorithm: token_bucket}
)");
  EXPECT_THAT(Explained(policy, {.key = "k"}),
              ElementsAre("1/day, timezone Europe/Berlin and 2/month, timezone Europe/Berlin, "
                          "billing_anchor 2027-01-31 and 3/hour and 4/2d",
                          "1/year, billing_anchor 2027-01-31", "1/month, timezone Asia/Tokyo",
                          "1/month, token_bucket"));
}

TEST(Schedules, AreNoPartOfABucketsName) {
  constexpr std::string_view kRules = "rules: [{name: r, per: [key], limit: 9/month}]\n";
  TestPolicy plain(kRules);
  TestPolicy moved(
      absl::StrCat(kRules, "timezone: Asia/Tokyo\nkeys: {k: {billing_anchor: 1801387800}}"));
  EXPECT_EQ(plain.Bucket({.key = "k"}), moved.Bucket({.key = "k"}));
}

TEST(Schedules, AWorkspaceHasOneAnchor) {
  TestPolicy policy(R"(
trust: [workspace, billing_anchor]
keys:
  first: {workspace: acme}
  second: {workspace: acme, billing_anchor: 2027-01-31}
  other: {workspace: other}
rules: []
)");
  const auto anchor = [&policy](std::string_view key, std::vector<Attribute> attributes = {}) {
    return FormatBillingAnchor(
        policy.Match({.key = key, .attributes = attributes}).caller.billing_anchor);
  };
  EXPECT_EQ(anchor("first"), "2027-01-31");
  EXPECT_EQ(anchor("other"), "");
  EXPECT_EQ(anchor("unlisted", {{"workspace", "acme"}}), "2027-01-31");
  EXPECT_EQ(anchor("second", {{"billing_anchor", "2027-02-03"}}), "2027-02-03");
  EXPECT_EQ(anchor("second", {{"billing_anchor", "soon"}}), "2027-01-31");
  EXPECT_EQ(ErrorWith("keys:\n a: {workspace: w, billing_anchor: 2027-01-31}\n"
                      " b: {workspace: w, billing_anchor: 2027-01-30}"),
            "rules.yaml:5: an earlier key of this workspace has billing_anchor 2027-01-31; a "
            "workspace has only one");
  EXPECT_THAT(ErrorWith("keys: {a: {billing_anchor: 31.01.2027}}"),
              HasSubstr(":3: billing_anchor must be a date"));
}

TEST(Schedules, AMisspeltZoneGetsTheNearest) {
  for (const auto& [written, meant] :
       {std::pair("Europe/Berln", "Europe/Berlin"), std::pair("berlin", "Europe/Berlin"),
        std::pair("america/new york", "America/New_York"), std::pair("utc", "UTC"),
        std::pair("Europe/Tokyo", "Asia/Tokyo")}) {
    EXPECT_EQ(ErrorWith(absl::StrCat("timezone: ", written)),
              absl::StrCat("rules.yaml:3: unknown timezone '", written, "'; did you mean '", meant,
                           "'?"));
  }
  EXPECT_THAT(ErrorWith("timezone: UTC+2"), HasSubstr("write an IANA name"));
}

TEST(HeaderSettings, BadOnesAreRefused) {
  for (const auto& [settings, error] : std::vector<std::pair<std::string, std::string>>{
           {"headers: [IETF, X-RateLimit]", "loaded"},
           {"headers: antropic", "did you mean 'anthropic'?"},
           {"headers: [ietf, none]", "none does not go with another"},
           {"headers: []", "write none"},
           {"refusal_headers: {Access-Control-Max-Age: 600, X-RateLimit-Docs: /a}", "loaded"},
           {"refusal_headers: [a]", "refusal_headers"},
           {R"(refusal_headers: {A: "b\r\nSet-Cookie: c"})", "one line of printable ASCII"},
           {R"(refusal_headers: {A: "\0"})", "one line of printable ASCII"},
           {R"(refusal_headers: {"A: b": c})", "is not the name of a header"},
           {R"(refusal_headers: {":status": 200})", "is not the name of a header"},
           {"refusal_headers: {Content-Length: 0}", "is set by Penstock"},
           {"refusal_headers: {X-Penstock-Status: 200}", "is set by Penstock"},
           {"refusal_headers: {Vary: a, vary: b}", "given twice"},
           {"refusal_headers: {A: " + std::string(2048, 'b') + "}", "at most 16 headers"}}) {
    EXPECT_THAT(ErrorWith(settings), HasSubstr(error)) << settings;
  }
}

}  // namespace
}  // namespace penstock
