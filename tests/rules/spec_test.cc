// Rules that come from no file.

#include "gmock/gmock.h"
#include "service/rules/compile/rule_compiler.h"
#include "tests/rules/rules_fixture.h"

namespace penstock {
namespace {

DescriptorDomainSpec PerUser(std::string_view unit) {
  const RateLimitSpec limit = {.requests_per_unit = 5, .unit = {unit, 7}};
  return {.domain = "edge", .descriptors = {{.key = "user", .rate_limit = limit}}};
}

TEST(Specs, GiveTheSameBucketsAsFiles) {
  const RuleSpec rule = {
      .name = {"r"}, .per = {{"key"}}, .limits = LimitListSpec{.items = {{.rate = {"9/s"}}}}};
  RuleCompiler compiler({});
  compiler.Add(PerUser("MINUTE"));
  compiler.Add(PolicySpec{.domain = {"api"}, .rules = {rule}});
  const std::shared_ptr<const RuleSet> rules = std::move(compiler).Finish().value();

  const auto file = MustCompile(
      "{domain: edge, descriptors: [{key: user, rate_limit: {unit: minute, requests_per_unit: "
      "5}}]}");
  const std::vector<Attribute> user = {{"user", "a"}};
  const DescriptorMatch match = rules->Find("edge")->descriptors->Match(user);
  ASSERT_NE(match.rule, nullptr);
  EXPECT_EQ(match.bucket, file->Find("edge")->descriptors->Match(user).bucket);

  PolicyMatch matched;
  rules->Find("api")->policy->Match({.key = "k"}, Policy::Select::kMatching, nullptr, SystemClock(),
                                    matched);
  EXPECT_EQ(matched.limits.at(0).bucket.Hex(),
            TestPolicy("rules: {name: r, per: key, limit: 9/s}").Bucket({.key = "k"}));
}

TEST(Specs, AnErrorNamesItsOriginAndPlace) {
  RuleCompiler compiler({});
  compiler.diagnostics().set_origin("control plane");
  compiler.Add(PerUser("minuet"));
  EXPECT_EQ(std::move(compiler).Finish().status().message(),
            "control plane:7: unknown unit 'minuet'; did you mean 'minute'?");
}

}  // namespace
}  // namespace penstock
