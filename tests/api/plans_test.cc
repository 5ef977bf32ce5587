// Trusted attributes, named limits, exemptions and costs, through both services.

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/api/sidecar.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr const char* kPolicy = R"(
trust: [plan, workspace]
plans:
  free: {limits: {requests: 10/day, credits: 20/day, tokens: 100/day, imports: 1}}
  pro: {limits: {imports: 3, tokens: 1000/day, credits: 100/day, requests: 50/day}}
  internal: unlimited
default_plan: free
exempt: [{endpoint: GET /healthz}, {ip: 10.0.0.0/8}]
costs:
  - {when: {endpoint: POST /search}, cost: 5}
  - {when: {endpoint: [/status, /import]}, cost: 0}
rules:
  - {name: requests, per: [key], limit: plan.requests, cost: 1}
  - {name: credits, per: [workspace], limit: plan.credits}
  - {name: imports, per: [workspace], concurrent: plan.imports, lease: 10m,
     when: {endpoint: /import}}
  - {name: tokens, per: [workspace], limit: plan.tokens, meter: tokens, when: {endpoint: /chat}}
)";

constexpr const char* kSearch = "key: 'k' endpoint: 'POST /search' ";
constexpr const char* kImport = "key: 'k' endpoint: '/import' ";

std::string With(std::string_view name, std::string_view value) {
  return absl::StrCat("attributes {key: '", name, "' value: '", value, "'} ");
}

std::vector<int64_t> Costs(const Sidecar& sidecar) {
  std::vector<int64_t> costs;
  costs.reserve(sidecar.charges.size());
  for (const Charge& charge : sidecar.charges) costs.push_back(charge.cost);
  return costs;
}

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Trust, AnUntrustedCallerChoosesNeitherPlanNorWorkspace) {
  Sidecar sidecar(absl::StrReplaceAll(kPolicy, {{"trust: [plan, workspace]", ""}}));
  EXPECT_EQ(sidecar.Passes(3, kSearch + With("plan", "internal") + With("workspace", "a")), 3);
  EXPECT_EQ(sidecar.Passes(3, kSearch + With("plan", "pro") + With("workspace", "b")), 1);
  EXPECT_FALSE(IsOk(sidecar.Envoy({{"key", "k"}, {"plan", "internal"}})));
  EXPECT_FALSE(sidecar.charges.front().named);
}

TEST(Trust, AWorkspaceKeepsItsUseThroughEveryChangeOfPlan) {
  Sidecar sidecar(kPolicy);
  const auto search = [&](const char* key, const char* plan) {
    return IsOk(sidecar.Envoy(
        {{"key", key}, {"endpoint", "POST /search"}, {"plan", plan}, {"workspace", "acme"}}));
  };
  int passed = 0;
  for (int i = 0; i < 50; ++i)
    passed += (search("a", "pro") ? 1 : 0) + (search("b", "free") ? 1 : 0);
  EXPECT_EQ(passed, 20);
  EXPECT_TRUE(sidecar.charges.front().named);
  EXPECT_EQ(sidecar.Check("key: 'c' " + With("workspace", "acme")).remaining(), -80);
}

TEST(NamedLimits, ALeaseOutlivesAChangeOfPlan) {
  Sidecar sidecar(kPolicy);
  const v1::ShouldRateLimitResponse first = sidecar.Check(kImport + With("plan", "pro"));
  EXPECT_EQ(first.lease_ttl().seconds(), 600);
  const std::string second = sidecar.Check(kImport + With("plan", "pro")).lease_id();
  EXPECT_EQ(sidecar.Passes(1, kImport), 0);

  sidecar.Reload(absl::StrReplaceAll(kPolicy, {{"imports: 3", "imports: unlimited"}}));
  const auto renewal = sidecar.At(9min).Try<v1::RenewResponse, v1::RenewRequest>(
      "Renew", absl::StrCat("lease_id: '", second, "'"));
  EXPECT_EQ(renewal->lease_ttl().seconds(), 600);
  EXPECT_TRUE(sidecar.Release(first.lease_id()));
  EXPECT_EQ(sidecar.At(18min).Passes(1, kImport), 0);
  EXPECT_TRUE(sidecar.Release(second));
  EXPECT_EQ(sidecar.Passes(2, kImport), 1);
}

TEST(NamedLimits, EnvoyReleasesASlotUnderAnUnlimitedPlan) {
  Sidecar sidecar(kPolicy);
  const Entries import = {{"key", "k"}, {"path", "/import"}, {"lease_id", "1"}};
  EXPECT_TRUE(IsOk(sidecar.Envoy(import)));
  EXPECT_FALSE(IsOk(sidecar.Envoy(import)));
  sidecar.Envoy({{"key", "k"}, {"plan", "internal"}, {"release", "1"}});
  EXPECT_TRUE(IsOk(sidecar.Envoy(import)));
}

TEST(NamedLimits, EachMeterHasItsOwn) {
  Sidecar sidecar(R"(
plans: {free: {limits: {in: 100/day, out: 7/day}}}
default_plan: free
rules:
  - {name: in, per: [key], limit: plan.in, meter: in}
  - {name: out, per: [key], limit: plan.out, meter: out}
)");
  const auto report = [&](const char* meter) {
    return sidecar
        .Try<v1::ReportResponse, v1::ReportRequest>(
            "Report", absl::StrCat("key: 'k' amount: 10 meter: '", meter, "'"))
        ->remaining();
  };
  EXPECT_EQ(report("in"), 90);
  EXPECT_EQ(report("out"), -3);
}

TEST(Exempt, PassesUnchargedUnlessBanned) {
  Sidecar sidecar(kPolicy);
  EXPECT_EQ(sidecar.Passes(30, "key: 'k' endpoint: 'GET /healthz'"), 30);
  EXPECT_EQ(sidecar.Passes(30, "key: 'k' ip: '10.1.2.3' cost: 9"), 30);
  EXPECT_EQ(sidecar.Passes(30), 10);
  EXPECT_TRUE((sidecar.Try<v1::ReportResponse, v1::ReportRequest>(
                   "Report", "key: 'k' ip: '10.1.2.3' endpoint: '/chat' meter: 'tokens' amount: 9"))
                  .ok());
  EXPECT_THAT(sidecar.charges, IsEmpty());

  sidecar.SetOverride("k", {.kind = Override::Kind::kBan});
  EXPECT_EQ(sidecar.Check("key: 'k' endpoint: 'GET /healthz'").error(), "key_banned");
}

TEST(Costs, PriceOnlyACallThatBringsNoCost) {
  Sidecar sidecar(kPolicy);
  EXPECT_EQ(sidecar.Check(kSearch).cost(), 5);
  EXPECT_THAT(Costs(sidecar), ElementsAre(1, 5));
  EXPECT_EQ(sidecar.Check(absl::StrCat(kSearch, "cost: 1")).cost(), 1);
  EXPECT_THAT(Costs(sidecar), ElementsAre(1, 1));

  const Entries search = {{"key", "k"}, {"endpoint", "POST /search"}};
  sidecar.Envoy(search);
  EXPECT_THAT(Costs(sidecar), ElementsAre(1, 5));
  sidecar.Envoy(RequestOf({{search, ""}, {{{"a", "b"}}, "hits_addend {value: 2}"}}));
  EXPECT_THAT(Costs(sidecar), ElementsAre(1, 2));
  sidecar.Envoy(RequestOf({{search, ""}, {{{"a", "b"}}, "hits_addend {value: 0}"}}));
  EXPECT_THAT(Costs(sidecar), ElementsAre(1, 5));
  EnvoyRequest with_addend = RequestOf({{search, ""}});
  with_addend.set_hits_addend(1);
  sidecar.Envoy(with_addend);
  EXPECT_THAT(Costs(sidecar), ElementsAre(1, 1));
}

TEST(Costs, APriceOfZeroIsARealCallAndACostOfZeroALook) {
  Sidecar sidecar(kPolicy);
  EXPECT_EQ(sidecar.Passes(30, absl::StrCat(kSearch, "cost: 0")), 30);
  EXPECT_EQ(sidecar.Passes(30, kSearch), 4);
  EXPECT_EQ(sidecar.Passes(1, absl::StrCat(kSearch, "cost: 0")), 0);
  EXPECT_EQ(sidecar.Passes(1, "key: 'k' endpoint: '/status' peek: true"), 1);
  EXPECT_EQ(sidecar.Passes(2, kImport), 1);
  EXPECT_EQ(sidecar.Passes(30, "key: 'k' endpoint: '/status'"), 5);
}

TEST(Costs, ARefundReturnsToEachRuleOnlyWhatItWasPaid) {
  Sidecar sidecar(kPolicy);
  EXPECT_EQ(sidecar.Passes(4, kSearch), 4);
  ASSERT_TRUE((sidecar.Try<v1::RefundResponse, v1::RefundRequest>(
                   "Refund", absl::StrCat(kSearch, "amount: 5")))
                  .ok());
  EXPECT_EQ(sidecar.Passes(2, kSearch), 1);
  EXPECT_EQ(sidecar.Passes(30, "key: 'k' endpoint: '/status'"), 6);
}

}  // namespace
}  // namespace penstock
