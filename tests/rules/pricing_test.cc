// How `trust`, named limits, `exempt` and `costs` load, match and are explained.

#include <gmock/gmock.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "service/config/yaml/without_keys.h"
#include "service/rules/billing_anchor.h"
#include "tests/rules/rules_fixture.h"

namespace penstock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kPlans = R"(
plans: {free: 1/second, pro: 2/second, team: 3/second, top: 4/second}
default_plan: free
keys: {listed: {plan: pro, workspace: file}, deal: 9/second}
rules: [{name: r, per: [key], limit: plan}]
)";

TEST(Trust, AnOverrideBeatsTheCallerWhichBeatsTheFile) {
  TestPolicy policy(absl::StrCat("trust: [plan, workspace, billing_anchor]", kPlans));
  const auto source = [&](const Call& call) {
    const Caller& caller = policy.Match(call).caller;
    return absl::StrCat(caller.plan, " ", SourceName(caller.plan_source), " ", caller.workspace);
  };
  const std::array<Attribute, 3> vouched = {
      {{"plan", "team"}, {"workspace", "token"}, {"billing_anchor", "2027-01-31"}}};
  const std::array<Attribute, 2> wrong = {{{"plan", "Team"}, {"billing_anchor", "soon"}}};
  EXPECT_EQ(source({.key = "other"}), "free default ");
  EXPECT_EQ(source({.key = "listed"}), "pro file file");
  EXPECT_EQ(source({.key = "listed", .attributes = vouched}), "team caller token");
  EXPECT_EQ(source({.key = "listed", .attributes = wrong}), "pro file file");
  EXPECT_TRUE(policy.Match({.attributes = wrong}).caller.unknown_plan);
  EXPECT_TRUE(policy.Match({.attributes = wrong}).caller.bad_anchor);
  EXPECT_EQ(FormatBillingAnchor(policy.Match({.attributes = vouched}).caller.billing_anchor),
            "2027-01-31");
  EXPECT_EQ(policy.Limits({.key = "deal", .attributes = vouched}), "9/second");

  policy.overrides()[Digest::Of("listed")] = {.kind = Override::Kind::kPlan, .plan = "top"};
  EXPECT_EQ(source({.key = "listed", .attributes = vouched}), "top override token");
}

TEST(Trust, LeavesThePlanOfAnUnlistedKeyUnknownBetweenCalls) {
  TestPolicy policy(absl::StrCat("trust: plan", kPlans));
  EXPECT_EQ(policy.policy().Describe(Digest::Of("other"), nullptr, policy.clock()).plan, "");
  EXPECT_EQ(policy.policy().Describe(Digest::Of("listed"), nullptr, policy.clock()).plan, "pro");
}

TEST(Trust, DoesNotExcuseTwoKeys) {
  TestPolicy policy(absl::StrCat("trust: plan", kPlans));
  const std::array<Attribute, 1> plan = {{{"plan", "top"}}};
  EXPECT_EQ(policy.Rules({.key = "a,b", .attributes = plan, .key_from_header = true}),
            "ambiguous_request");
}

TEST(Trust, AnAttributeThatRulesNameAsCustomStaysOne) {
  TestPolicy policy("rules: [{name: r, per: [attributes.workspace], limit: 1/second}]");
  const std::array<Attribute, 2> sent = {{{"workspace", "a"}, {"plan", "b"}}};
  EXPECT_EQ(policy.Rules({.attributes = sent}), "r");
  EXPECT_THAT(policy.Match({.attributes = sent}).caller.untrusted, ElementsAre(true, false, false));
}

TEST(Costs, ACallPaysForItsDearestReading) {
  TestPolicy policy(R"(
costs:
  - {when: {endpoint: /v1/ping}, cost: 0}
  - {when: {endpoint: /v1/find, query: {mode: quick}}, cost: 2}
  - {when: {endpoint: /v1/find}, cost: 5}
  - {when: {endpoint: /v1/*}, cost: 3}
  - {when: {endpoint: /free/*}, cost: 0}
rules: []
)");
  for (const auto& [endpoint, price] :
       std::vector<std::pair<const char*, uint64_t>>{{"", 1},
                                                     {"/other", 1},
                                                     {"/v1/ping", 0},
                                                     {"/v1/PING", 3},
                                                     {"/v1/ping;a", 3},
                                                     {"/v1/find", 5},
                                                     {"/v1/FIND", 5},
                                                     {"/v1/find?mode=quick", 2},
                                                     {"/v1/find?mode=quick&mode=full", 5},
                                                     {"/free/a", 0},
                                                     {"/FREE/a", 1},
                                                     {"/free/..%2Fv1/find", 5}}) {
    EXPECT_EQ(policy.Match(At(endpoint)).price, price) << endpoint;
  }
}

TEST(Exempt, NeedsEveryReadingAndIsExplained) {
  TestPolicy policy(absl::StrCat("exempt: [{endpoint: /public/*, method: GET}]", kPlans));
  EXPECT_EQ(policy.Rules(At("GET /public/a")), "");
  for (const char* endpoint : {"POST /public/a", "GET /Public/a", "GET /public/..%2Fsecret"}) {
    EXPECT_EQ(policy.Rules(At(endpoint)), "r") << endpoint;
  }
  EXPECT_THAT(policy.policy().Explain(At("GET /public/a"), nullptr, policy.clock()).at(0).reason,
              HasSubstr("exempt from every rule, because method is GET and endpoint is /public/*"));
}

TEST(Pricing, TheSavedCopyHasNoKeyOfAnExemptionOrAPrice) {
  const auto saved = WithoutKeys({.path = "rules.yaml", .text = R"(
domain: api
exempt: [{key: [secret-a]}]
costs: {when: {key: secret-b}, cost: 7}
rules: [{name: r, per: [key], limit: 1/second}]
)"});
  EXPECT_THAT(saved.value(), Not(HasSubstr("secret")));
  const auto rules = MustCompile(*saved);
  PolicyMatch match;
  const Policy& policy = *rules->Find("api")->policy;
  policy.Match({.key = "secret-a"}, Policy::Select::kMatching, nullptr, SystemClock(), match);
  EXPECT_TRUE(match.limits.empty());
  EXPECT_EQ(policy.Price({.key = "secret-b"}, nullptr, SystemClock()), 7);
}

TEST(NamedLimits, StandBesideAPlansOneLimit) {
  TestPolicy policy(R"(
plans: {free: {limit: 1/second, burst: 2, limits: {credits: [5/day, 9/month]}}}
default_plan: free
rules: [{name: a, per: [key], limit: plan}, {name: b, per: [key], limit: plan.credits}]
)");
  EXPECT_EQ(policy.Limits({}), "1/second, burst 2 and 5/day and 9/month");
}

TEST(Pricing, SaysWhatIsWrong) {
  const auto rule = [](std::string_view fields) {
    return absl::StrCat(R"(
plans:
  free: {limits: {credits: 5/day, imports: 1, tokens: 9/day, many: 200000}}
  pro: {limits: {credits: 9/day, imports: 2, tokns: 9/day, many: 1, seats: 1/day}}
default_plan: free
rules: [{name: r, per: [key], )",
                        fields, "}]");
  };
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {rule("limit: plan.credit"), "did you mean 'credits'?"},
           {rule("concurrent: plan.import"), "did you mean 'imports'?"},
           {rule("limit: plan.tokens"), "rules.yaml:4: plan 'pro' has no limit 'tokens'"},
           {rule("limit: plan.tokens"), "is 'tokns' misspelt?"},
           {rule("limit: plan.seats"), "plan 'free' has no limit 'seats'"},
           {rule("limit: plan.imports"), "needs a period, as in 1/day"},
           {rule("concurrent: plan.credits"), "must be a number or unlimited"},
           {rule("concurrent: plan.many"), "100000"},
           {rule("concurrent: plan"), "write concurrent: plan.NAME"},
           {rule("limit: plan"), "has only named limits"},
           {rule("limit: [plan.credits, 1/s]"), "can only be the whole limit"},
           {rule("limit: plan.credits, burst: 9"), "set it in the plans"},
           {rule("concurrent: 1, cost: 2"), "cost does not go with"},
           {rule("limit: 1/s, cost: -1"), "cost must be a whole number"},
           {"\nplans: {a: {limits: 1/s}}\nrules: []", "need names"},
           {"\nplans: {a: {limts: {b: 1/s}}}\nrules: []", "did you mean 'limits'?"},
           {"\ntrust: [plans]\nrules: []", "did you mean 'plan'?"},
           {"\ntrust: {workspce: X-Team}\nrules: []", "did you mean 'workspace'?"},
           {"\ntrust: {key: X-User}\nrules: []", "key_header"},
           {"\ntrust: {plan: X Plan}\nrules: []", "name of a header"},
           {"\nexempt: [{}]\nrules: []", "no condition"},
           {"\nexempt: [{endpont: /a}]\nrules: []", "did you mean 'endpoint'?"},
           {"\ncosts: [{when: {endpoint: /a}}]\nrules: []", "cost is missing"},
           {"\ncosts: [{cost: 1.5}]\nrules: []", "cost must be a whole number"},
           {"\ncosts: [{cost: 2}, {when: {endpoint: /a}, cost: 1}]\nrules: []",
            "must come last"}}) {
    EXPECT_THAT(ErrorOf("domain: api" + text), HasSubstr(error)) << text;
  }
}

}  // namespace
}  // namespace penstock
