#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gmock/gmock.h"
#include "service/rules/limit_syntax.h"
#include "tests/rules/rules_fixture.h"

namespace penstock {
namespace {

using ::testing::ElementsAre;

constexpr std::string_view kPlans = R"(
plans:
  free: 2/minute
  pro: [2/second, {limit: 5/day, algorithm: fixed_window}]
  internal: unlimited
default_plan: free
keys:
  a: {plan: pro, workspace: acme, label: Alpha}
  b: {workspace: acme}
  c: {plan: pro, limit: 9/hour, burst: 3}
  d: internal
  # printf e | sha256sum
  sha256:3F79BB7B435B05321651DAEFD374CDC681DC06FAA65E374E38337B88CA046DEA: pro
)";

TestPolicy WithRules(std::string_view rules) {
  return TestPolicy(absl::StrCat(kPlans, "rules:\n", rules));
}

// Of one rule, named "r".
TestPolicy WithRule(std::string_view fields) {
  return WithRules(absl::StrCat("- {name: r, limit: 1/s, ", fields, "}"));
}

TEST(Policy, GivesEachKeyItsPlanOrItsOwnLimit) {
  TestPolicy policy = WithRules("- {name: key, per: [key], limit: plan}");
  EXPECT_EQ(policy.Limits({.key = "a"}), "2/second and 5/day");
  EXPECT_EQ(policy.Limits({.key = "b"}), "2/minute");
  EXPECT_EQ(policy.Limits({.key = "c"}), "9/hour, burst 3");
  EXPECT_EQ(policy.Limits({.key = "d"}), "unlimited");
  EXPECT_EQ(policy.Match({.key = "e"}).caller.plan, "pro");
  EXPECT_EQ(policy.Limits({.key = "unlisted"}), "2/minute");
  EXPECT_EQ(policy.Limits({}), "2/minute");
  EXPECT_EQ(policy.Match({.key = "a"}).caller.label, "Alpha");
}

TEST(Policy, ALongLimitIsACalendarWindowWhereverItIsWritten) {
  TestPolicy policy(R"(
plans: {p: 1000/month}
default_plan: p
keys:
  own: 1000/month
  bucket: {limit: 1000/month, algorithm: token_bucket}
  burst: {limit: 1000/month, burst: 1000}
rules: [{name: plan, per: [key], limit: plan}, {name: rule, per: [], limit: [9/24h, 9/23h]}])");
  const auto limit = [&](std::string_view key, size_t index) {
    return *policy.Match({.key = key}).limits.at(index).limit;
  };
  const Limit month = {.algorithm = Algorithm::kFixedWindow,
                       .calendar = Calendar::kMonth,
                       .count = 1000,
                       .period = std::chrono::days(30)};
  EXPECT_EQ(limit("unlisted", 0), month);
  EXPECT_EQ(limit("own", 0), month);
  EXPECT_EQ(limit("bucket", 0), (Limit{.count = 1000, .period = month.period}));
  EXPECT_EQ(limit("burst", 0).algorithm, Algorithm::kTokenBucket);
  EXPECT_EQ(limit("own", 1).algorithm, Algorithm::kFixedWindow);
  EXPECT_EQ(limit("own", 2).algorithm, Algorithm::kTokenBucket);
  EXPECT_EQ(policy.Limits({.key = "bucket"}), "1000/month, token_bucket and 9/day and 9/23h");
}

TEST(Policy, ADigestStandsInForAKeyOnlyWhereAnOperatorGivesIt) {
  TestPolicy policy = WithRule("per: [key]");
  EXPECT_EQ(policy.Bucket({.key_digest = Digest::Of("a")}), policy.Bucket({.key = "a"}));
  EXPECT_FALSE(policy.Match({.key = "sha256:" + Digest::Of("e").Hex()}).caller.listed);
}

TEST(Policy, AKeyHasOneBucketFromEveryAddress) {
  TestPolicy policy = WithRule("per: [key]");
  EXPECT_EQ(policy.Bucket({.key = "a", .ip = "192.0.2.1"}), policy.Bucket({.key = "a"}));
  EXPECT_NE(policy.Bucket({.key = "a"}), policy.Bucket({.key = "b"}));
}

TEST(Policy, StandInsShareNoBucketWithTheRealThing) {
  TestPolicy policy = WithRule("per: [workspace]");
  EXPECT_EQ(policy.Bucket({.key = "a"}), policy.Bucket({.key = "b"}));
  std::set<std::string> buckets;
  for (const Call& call : std::initializer_list<Call>{{.key = "a"},
                                                      {.key = "acme"},
                                                      {.ip = "acme"},
                                                      {.key = "192.0.2.1"},
                                                      {.ip = "192.0.2.1"},
                                                      {.ip = "192.0.2.2"},
                                                      {}}) {
    EXPECT_TRUE(buckets.insert(policy.Bucket(call)).second) << call.key << call.ip;
  }
}

TEST(Policy, GroupsAddresses) {
  TestPolicy policy = WithRule("per: [ip]");
  EXPECT_EQ(policy.Bucket({.ip = "192.0.2.1"}), policy.Bucket({.ip = "::ffff:192.0.2.1"}));
  EXPECT_NE(policy.Bucket({.ip = "::ffff:192.0.2.1"}), policy.Bucket({.ip = "::ffff:192.0.2.2"}));
  EXPECT_EQ(policy.Bucket({.ip = "2001:db8::1"}), policy.Bucket({.ip = "2001:DB8::8000:0:0:2"}));
  EXPECT_NE(policy.Bucket({.ip = "2001:db8::1"}), policy.Bucket({.ip = "2001:db8:0:1::1"}));
  TestPolicy wide("ipv6_prefix: 48\nrules: {name: r, per: ip, limit: 1/s}");
  EXPECT_EQ(wide.Bucket({.ip = "2001:db8::1"}), wide.Bucket({.ip = "2001:db8:0:ffff::1"}));
  EXPECT_NE(wide.Bucket({.ip = "2001:db8::1"}), wide.Bucket({.ip = "2001:db8:1::1"}));
}

TEST(Policy, SkipsARuleThatLacksWhatItCountsBy) {
  TestPolicy policy = WithRule("per: [ip, user]");
  const std::vector<Attribute> user = {{"user", "x"}, {"user", "y"}};
  EXPECT_EQ(policy.Match({.ip = "192.0.2.1"}).skipped.size(), 1);
  EXPECT_EQ(policy.Match({.attributes = user}).skipped.size(), 1);
  EXPECT_EQ(policy.Bucket({.ip = "192.0.2.1", .attributes = user}),
            policy.Bucket({.ip = "192.0.2.1", .attributes = std::span(user).first(1)}));
}

TEST(Policy, NoSpellingSlipsPastAnEndpointRule) {
  TestPolicy policy = WithRule("per: [], when: {endpoint: GET /v1/stats, query: {by: the second}}");
  for (const char* endpoint :
       {"GET /v1/stats?by=the%20second", "get /v1/stats?by=the+second",
        "HEAD /v1/stats?by=the+second", "GET //v1/./stats/?by=the+second",
        "GET /v1/x/%2e%2e/st%61ts?%62y=the+secon%64", "GET http://host/v1/stats?by=the+second",
        "GET /v1/stats?by=the+second#x", "GET /v1/stats?x=#&by=the+second",
        "GET /v1/stats?x=%zz%&&by=the+second", "GET /v1/stats?by=day&by=the+second&by=hour",
        "GET /v1%2Fstats?by=the+second", "GET /v1\\stats?by=the+second",
        "GET /v1;a/stats;b=c?by=the+second", "GET /v1//../stats?by=the+second",
        "GET /v1/x//../stats?by=the+second", "GET /V1/Stat%53?by=the+second"}) {
    EXPECT_EQ(policy.Rules(At(endpoint)), "r") << endpoint;
  }
  for (const char* endpoint :
       {"POST /v1/stats?by=the+second", "GET /v1/stats", "GET /v1/stats?by=the%2Bsecond",
        "GET /v1/stats/x?by=the+second", "GET /v1/stats#?by=the+second", "/v1/stats?by=the+second",
        "GET /v1/stats?x=by=the+second", ""}) {
    EXPECT_EQ(policy.Rules(At(endpoint)), "") << endpoint;
  }
}

TEST(Policy, CanIgnoreTheCaseOfPaths) {
  TestPolicy policy(
      "ignore_path_case: true\nrules: {name: r, per: [], limit: 1/s, when: {endpoint: /getUser}}");
  EXPECT_EQ(policy.Rules(At("/GETUSER")), "r");
  EXPECT_EQ(policy.Rules(At("/get%55ser")), "r");
}

TEST(Policy, LetterCaseIsOneMoreReadingOfAPath) {
  TestPolicy when = WithRule("per: [endpoint], when: {endpoint: [POST /logIn, /a/:id/b]}");
  EXPECT_EQ(when.Bucket(At("POST /Login")), when.Bucket(At("POST /login")));
  EXPECT_EQ(when.Rules(At("/A/x%2Fy;1/B;2")), "r");
  TestPolicy unless = WithRule("per: [], unless: {endpoint: /getUser/*}");
  EXPECT_EQ(unless.Rules(At("/getUser/ABC")), "");
  EXPECT_EQ(unless.Rules(At("/getuser")), "r");
  TestPolicy lenient(
      "ignore_path_case: true\nrules: {name: r, per: [], limit: 1/s, unless: {endpoint: "
      "/getUser}}");
  EXPECT_EQ(lenient.Rules(At("/GETUSER")), "");
}

TEST(Policy, NoSpellingOfAPathGivesAFreshBucket) {
  for (const char* rule :
       {"per: [endpoint]", "per: [endpoint], when: {endpoint: [/v1/export, /v1/:x]}"}) {
    TestPolicy policy = WithRule(rule);
    const std::string bucket = policy.Bucket(At("/v1/export"));
    for (const char* path : {"/v1/export;1", "/v1;a=b/export;2", "/V1/eXport", "/v1/%45xport",
                             "/v1%2Fexport", "/v1/export;%2f..%2f1", "/1%2f..%2fv1\\export"}) {
      EXPECT_EQ(policy.Bucket(At(path)), bucket) << path;
    }
  }
}

TEST(Policy, AClientBehindNat64CountsAsItsIpv4Address) {
  TestPolicy policy(R"(
nat64_prefixes: ["2001:db8::/32", "2001:db8:100::/40", "2001:db8:122::/48", "2001:db8:122:300::/56",
                 "2001:db8:122:344::/64", "64:ff9b:1::/96"]
rules: [{name: r, per: [ip], limit: 1/s, unless: {ip: 198.51.100.0/24}}])");
  const std::string bucket = policy.Bucket({.ip = "192.0.2.33"});
  for (const char* ip : {"64:ff9b::192.0.2.33", "2001:db8:c000:221::", "2001:db8:1c0:2:21::",
                         "2001:db8:122:c000:2:2100::", "2001:db8:122:3c0:0:221::",
                         "2001:db8:122:344:c0:2:2100:0", "64:ff9b:1::192.0.2.33"}) {
    EXPECT_EQ(policy.Bucket({.ip = ip}), bucket) << ip;
  }
  EXPECT_EQ(policy.Rules({.ip = "64:ff9b::198.51.100.7"}), "");
  for (const char* ip :
       {"::192.0.2.33", "2002:c000:221::", "64:ff9b:2::192.0.2.33", "64:ff9b::1:c000:221"}) {
    EXPECT_NE(policy.Bucket({.ip = ip}), bucket) << ip;
  }
}

TEST(Policy, SaysWhetherAMeterLeavesACallOutOnPurpose) {
  TestPolicy policy = WithRules(R"(
- {name: r, per: [key], limit: plan, meter: m, when: {listed: yes, endpoint: /chat}, unless: {key: c}})");
  const auto exempt = [&](std::string_view key) {
    return policy.policy().ExemptFromMeter({.key = key}, "m", nullptr, policy.clock());
  };
  EXPECT_FALSE(exempt("a"));
  for (const char* key : {"c", "d", "unlisted"}) EXPECT_TRUE(exempt(key)) << key;
}

TEST(Policy, AmbiguityEarnsNoExemption) {
  TestPolicy path = WithRule("per: [], unless: {endpoint: /public/*}");
  EXPECT_EQ(path.Rules(At("/public//a%20b/")), "");
  for (const char* endpoint :
       {"/public/../x", "/public/..%2fx", "/public/..;/x", "/x//../public"}) {
    EXPECT_EQ(path.Rules(At(endpoint)), "r") << endpoint;
  }
  TestPolicy query = WithRule("per: [], unless: {query: {cached: [yes, 1]}}");
  EXPECT_EQ(query.Rules(At("/?cached=yes&x=y&cached=1")), "");
  EXPECT_EQ(query.Rules(At("/?cached=yes&cached=no")), "r");
  EXPECT_EQ(query.Rules(At("/?x=#&cached=yes")), "r");
}

TEST(Policy, MatchesTemplates) {
  TestPolicy policy = WithRules(R"(
- {name: one, per: [], limit: 1/s, when: {endpoint: "/links/{id}"}}
- {name: below, per: [], limit: 1/s, when: {endpoint: /links/*}}
- {name: middle, per: [], limit: 1/s, when: {endpoint: /links/:id/stats}}
- {name: part, per: [], limit: 1/s, when: {endpoint: "/links/{id}.json"}}
- {name: writes, per: [], limit: 1/s, when: {endpoint: [POST, put /*]}}
- {name: root, per: [], limit: 1/s, when: {endpoint: /}})");
  EXPECT_EQ(policy.Rules(At("/links")), "below");
  EXPECT_EQ(policy.Rules(At("/links/7")), "one below");
  EXPECT_EQ(policy.Rules(At("/links/a%2Fb")), "one below");
  EXPECT_EQ(policy.Rules(At("/links/7.json")), "one below part");
  EXPECT_EQ(policy.Rules(At("PUT /links/7/stats")), "below middle writes");
  EXPECT_EQ(policy.Rules(At("/linksx")), "");
  EXPECT_EQ(policy.Rules(At("POST /")), "writes root");
}

TEST(Policy, CountsAnEndpointByItsTemplateOrElseItsPath) {
  TestPolicy templates = WithRule(R"(per: [endpoint], when: {endpoint: [/a/*, "/a/{id}"]})");
  EXPECT_EQ(templates.Bucket(At("GET /a/1")), templates.Bucket(At("POST /a/2")));
  EXPECT_NE(templates.Bucket(At("/a/1")), templates.Bucket(At("/a/1/x")));
  TestPolicy paths = WithRule("per: [endpoint]");
  EXPECT_EQ(paths.Bucket(At("GET /a/1")), paths.Bucket(At("head /a//%31/?x=y")));
  EXPECT_NE(paths.Bucket(At("GET /a/1")), paths.Bucket(At("POST /a/1")));
  EXPECT_NE(paths.Bucket(At("GET /a/1")), paths.Bucket(At("GET /a/2")));
}

TEST(Policy, MatchesTheCaller) {
  TestPolicy policy = WithRules(R"(
- {name: office, per: [], limit: 1/s, when: {ip: [10.0.0.0/8, "2001:db8::/32"]}}
- {name: paying, per: [], limit: 1/s, when: {plan: [pro, internal]}, unless: {key: c}}
- {name: strangers, per: [], limit: 1/s, when: {listed: no}, unless: {ip: 10.1.0.0/16, tier: "*"}}
- {name: acme, per: [], limit: 1/s, when: {workspace: acme, method: get}})");
  const Attribute tier = {"tier", "gold"};
  EXPECT_EQ(policy.Rules({.key = "a", .ip = "::ffff:10.0.0.1"}), "office paying");
  EXPECT_EQ(policy.Rules({.key = "b", .ip = "2001:db8:1::", .method = "GET"}), "office acme");
  EXPECT_EQ(policy.Rules({.key = "c", .ip = "11.0.0.0"}), "");
  EXPECT_EQ(policy.Rules({.ip = "10.1.0.1"}), "office strangers");
  EXPECT_EQ(policy.Rules({.ip = "10.1.0.1", .attributes = {&tier, 1}}), "office");
}

TEST(Policy, OverridesBeatTheFileUntilTheyExpire) {
  TestPolicy policy = WithRules(R"(
- {name: key, per: [key], limit: plan}
- {name: free-only, per: [key], limit: 1/s, when: {plan: free}})");
  const std::string bucket = policy.Bucket({.key = "c"});
  Override& change = policy.overrides()[Digest::Of("c")];
  change = {.kind = Override::Kind::kPlan, .plan = "free"};
  EXPECT_EQ(policy.Limits({.key = "c"}), "2/minute and 1/second");
  EXPECT_NE(policy.Bucket({.key = "c"}), bucket);
  change.plan = "removed";
  EXPECT_EQ(policy.Limits({.key = "c"}), "9/hour, burst 3");
  change = {.kind = Override::Kind::kLimits, .limits = {ParseLimit("7/day").value()}};
  EXPECT_EQ(policy.Limits({.key = "c"}), "7/day");

  change = {.kind = Override::Kind::kBan, .expires_at = policy.clock().Now().wall + Micros(2)};
  policy.clock().Advance(Micros(1));
  EXPECT_EQ(policy.Limits({.key = "c"}), "0/second");
  EXPECT_EQ(policy.Match({.key = "c"}).limits[0].rule->error, "key_banned");
  EXPECT_EQ(policy.Rules({.key = "c"}, Policy::Select::kAll), "key free-only");
  policy.clock().Advance(Micros(1));
  EXPECT_EQ(policy.Rules({.key = "c"}), "key");
}

TEST(Policy, MetersRunIntoDebtEvenOnAPlan) {
  TestPolicy policy = WithRules(R"(
- {name: calls, per: [key], limit: plan, meter: false}
- {name: tokens, per: [key], limit: plan, meter: true}
- {name: egress, per: [key], limit: 1000/hour, meter: bytes})");
  std::vector<bool> debts;
  for (const AppliedLimit& applied : policy.Match({.key = "b"}).limits) {
    debts.push_back(applied.limit->runs_into_debt);
  }
  EXPECT_THAT(debts, ElementsAre(false, true, true));
  EXPECT_TRUE(policy.policy().HasMeter("tokens"));
  EXPECT_TRUE(policy.policy().HasMeter("bytes"));
  EXPECT_FALSE(policy.policy().HasMeter("egress"));
}

TEST(Policy, FindsTheSlotToReleaseWhateverTheConditions) {
  TestPolicy policy = WithRules(R"(
- {name: key, per: [key], limit: plan}
- {name: import, per: [workspace], concurrent: 5, when: {endpoint: POST /import}})");
  const AppliedLimit taken =
      policy.Match({.key = "b", .method = "POST", .path = "/import"}).limits[1];
  EXPECT_EQ(DescribeLimit(*taken.limit), "5 at once, lease 1m");
  EXPECT_EQ(policy.Match({.key = "b"}, Policy::Select::kLeases).limits.at(0).bucket, taken.bucket);
  EXPECT_EQ(policy.policy().FindLeaseRule(taken.rule->id).value().limit, taken.limit);
  EXPECT_FALSE(policy.policy().FindLeaseRule(policy.Match({}).limits[0].rule->id));
}

TEST(BucketIds, SurviveEditsThatKeepTheRulesName) {
  const Call call = {.key = "a", .ip = "192.0.2.1"};
  TestPolicy before = WithRules("- {name: r, per: [key, ip], limit: [5/day, 2/s]}");
  TestPolicy after =
      WithRules("- {name: r, per: [ip, key], limit: [9/s, 1/day, 7/year], shadow: true}");
  const std::vector<AppliedLimit> old_limits = before.Match(call).limits;
  EXPECT_NE(old_limits[0].bucket, old_limits[1].bucket);
  EXPECT_EQ(after.Match(call).limits[1].bucket, old_limits[0].bucket);
  EXPECT_EQ(after.Match(call).limits[0].bucket, old_limits[1].bucket);
}

// Saved state and shared stores hold these. A change loses every user's counts.
TEST(BucketIds, AreAStoredFormat) {
  const Attribute user = {"user", "u"};
  const Call call = {
      .key = "a", .ip = "192.0.2.1", .method = "GET", .path = "/x/1", .attributes = {&user, 1}};
  EXPECT_EQ(WithRule("per: [key]").Bucket(call), "989cb97181ef6ce33a6170a87447181e");
  EXPECT_EQ(WithRule("per: [key]").Bucket({.ip = "2001:db8::1"}),
            "989c54f685fa995e223629a18bf17e2d");
  EXPECT_EQ(WithRule("per: [user, endpoint, ip, workspace]").Bucket(call),
            "989cbb7082caac649ada595ccf8b1e39");
  EXPECT_EQ(WithRule("per: [endpoint], when: {endpoint: GET /x/:id}").Bucket(call),
            "989cfb13f9e591eb6a1829d54d93fe0d");
}

TEST(BucketIds, OfTheFirstReleaseCanBeFound) {
  const auto released = [](std::string_view fields, const Call& call, int lanes = 1) {
    TestPolicy policy = WithRule(fields);
    std::vector<Digest> ids;
    policy.policy().ReleasedDigests(call, nullptr, policy.clock(), *policy.policy().Rules()[0],
                                    lanes, ids);
    std::string text;
    for (const Digest& id : ids) absl::StrAppend(&text, text.empty() ? "" : " ", id.Hex());
    return text;
  };
  const Attribute user = {"user", "u"};
  const Call call = {.key = "Bearer a",
                     .ip = "192.0.2.1",
                     .method = "GET",
                     .path = "/x/1",
                     .attributes = {&user, 1}};
  EXPECT_EQ(released("per: [key]", call, 2),
            "33c6b97181ef6ce33a6170a80947181e c9b6cf5342f45de7a1213b954032bf29");
  EXPECT_EQ(released("per: [key]", {.key = "Token a"}), "23ac28d86789962f609fe2373ca5ee3f");
  EXPECT_EQ(released("per: [key]", {.ip = "2001:db8::1"}), "e54c54f685fa995e223629a1f6f17e2d");
  EXPECT_EQ(released("per: [user, endpoint, ip, workspace]", call),
            "59e7bb7082caac649ada595cb28b1e39");
  EXPECT_EQ(released("per: [endpoint], when: {endpoint: GET /x/:id}", call),
            "3e08fb13f9e591eb6a1829d53093fe0d");
  EXPECT_EQ(released("per: [endpoint]", At("GET /Export;1/")), "80b144a564864a6fc1de2005edeb37c6");
  EXPECT_EQ(released("per: [endpoint], when: {endpoint: '/Files/{p:path}'}", At("/Files/a")),
            "4178aaf04dd47cbee94b29215cd2d56f");

  const Call nat64 = {.key = "a", .ip = "64:ff9b::192.0.2.1"};
  EXPECT_EQ(released("per: [ip]", nat64), "");
  EXPECT_NE(released("per: [ip], ipv6_prefix: 128", nat64), "");
  EXPECT_EQ(released("per: [key]", nat64), "33c6b97181ef6ce33a6170a80947181e");
}

TEST(Explain, SaysWhyEachRuleAppliesOrNot) {
  TestPolicy policy = WithRules(R"(
- {name: all, per: [key], limit: 1/s}
- {name: plan, per: [key], limit: plan}
- {name: path, per: [], limit: 1/s, when: {endpoint: POST /import}}
- {name: exempt, per: [], limit: 1/s, unless: {key: d}}
- {name: ip, per: [ip], limit: 1/s})");
  std::vector<std::string> reasons;
  for (const RuleExplanation& each : policy.policy().Explain(
           {.key = "d", .method = "GET", .path = "/x/?token=t"}, nullptr, policy.clock())) {
    reasons.push_back(each.reason);
  }
  EXPECT_THAT(
      reasons,
      ElementsAre("It applies to every call.", "The key is unlimited.",
                  "It applies only when endpoint is POST /import; the call's endpoint is 'GET /x'.",
                  "The call is exempt, because key is among 1 named.",
                  "It counts per ip, which the call does not have."));
}

// Explain tries every rule, where Match asks the index.
TEST(RuleIndex, AgreesWithTryingEachRule) {
  std::mt19937 random(4);
  const auto some = [&random] { return static_cast<int>(random() % 3); };
  const auto conditions = [&] {
    std::string text = absl::StrFormat("t%d: [v%d, v%d]", some(), some(), some());
    if (some() == 0) absl::StrAppendFormat(&text, ", endpoint: [/%d/*, /*/%d]", some(), some());
    if (some() == 0) absl::StrAppendFormat(&text, ", ip: 10.%d.0.0/%d", some(), 14 + some());
    if (some() == 0) absl::StrAppendFormat(&text, ", query: {q: %d}", some());
    if (some() == 0) text += ", plan: pro";
    return text;
  };
  std::string rules = "- {name: all, per: [], limit: 1/s}\n";
  for (int i = 0; i < 300; ++i) {
    absl::StrAppendFormat(&rules, "- {name: r%d, per: [], limit: 1/s, when: {%s}, unless: {%s}}\n",
                          i, conditions(), conditions());
  }
  TestPolicy policy = WithRules(rules);
  size_t applied = 0;
  for (int i = 0; i < 300; ++i) {
    const std::string path = absl::StrFormat("/%d/%d?q=%d&q=%d", some(), some(), some(), some());
    const std::string ip = absl::StrFormat("10.%d.0.1", some());
    const std::string value = absl::StrCat("v", some());
    const std::vector<Attribute> attributes = {{"t0", value}, {"t1", "v1"}, {"t0", "v2"}};
    const Call call = {
        .key = some() == 0 ? "a" : "b", .ip = ip, .path = path, .attributes = attributes};
    std::string expected;
    for (const RuleExplanation& each : policy.policy().Explain(call, nullptr, policy.clock())) {
      if (each.applies) absl::StrAppend(&expected, expected.empty() ? "" : " ", each.rule->name);
    }
    ASSERT_EQ(policy.Rules(call), expected);
    applied += policy.Match(call).limits.size();
  }
  EXPECT_GT(applied, 3000);
}

}  // namespace
}  // namespace penstock
