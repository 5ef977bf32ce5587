// One policy that uses every feature of paid plans at once.

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "tests/api/sidecar.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr const char* kPolicy = R"(
trust: [plan, workspace, billing_anchor]
timezone: Europe/Berlin
plans:
  free:
    limits: {requests: 60/minute, credits: 1000/day, tokens: 20_000/minute, imports: 1}
  pro:
    limits:
      requests: {limit: 600/minute, burst: 1200}
      credits: 500_000/month
      tokens: [400_000/minute, 90_000_000/month]
      imports: 5
default_plan: free
exempt:
  - {endpoint: GET /healthz}
  - {ip: 10.0.0.0/8}
costs:
  - {when: {endpoint: POST /v1/search}, cost: 5}
rules:
  - {name: requests, per: [key], limit: plan.requests, cost: 1}
  - {name: credits, per: [workspace], limit: plan.credits}
  - {name: imports, per: [workspace], concurrent: plan.imports, when: {endpoint: POST /v1/import}}
  - {name: tokens, per: [workspace], limit: plan.tokens, meter: tokens, reserve: 4000,
     when: {endpoint: POST /v1/chat}}
  - name: login
    per: [account, ip]
    when: {endpoint: POST /login}
    limit: 5/15m
    algorithm: sliding_log
    count_status: [401, 403]
    clear_status: [2xx]
    penalty: {for: 15m, factor: 2, max: 24h}
  - {name: login-spray, per: [ip], when: {endpoint: POST /login}, limit: 100/hour,
     count_status: [401, 403]}
)";

constexpr const char* kSearch = "key: 'k' endpoint: 'POST /v1/search' ";
constexpr const char* kChat = "key: 'k' endpoint: 'POST /v1/chat' ";
constexpr const char* kPro = "attributes {key: 'plan' value: 'pro'} ";
constexpr const char* kLogin =
    "ip: '192.0.2.1' endpoint: 'POST /login' attributes {key: 'account' value: 'a'}";

// Makes a call and ends it as `ending` says. Returns whether it was admitted.
bool CallAndSettle(Sidecar& sidecar, const std::string& call, const std::string& ending) {
  const v1::ShouldRateLimitResponse answer = sidecar.Check(call);
  const std::string settlement = absl::StrCat("lease_id: '", answer.lease_id(), "' ", ending);
  return answer.verdict() == v1::VERDICT_ALLOW &&
         sidecar.Try<v1::SettleResponse, v1::SettleRequest>("Settle", settlement).ok();
}

TEST(WholePolicy, FreeCreditsLastUntilMidnightInBerlin) {
  Sidecar sidecar(kPolicy);
  EXPECT_EQ(sidecar.Passes(100, kSearch), 60);
  EXPECT_EQ(sidecar.At(1min).Passes(100, kSearch), 60);
  EXPECT_EQ(sidecar.At(2min).Passes(100, kSearch), 60);
  EXPECT_EQ(sidecar.At(3min).Passes(100, kSearch), 20);
  EXPECT_EQ(sidecar.At(23h - 1s).Check(kSearch).retry_after().seconds(), 1);
  EXPECT_EQ(sidecar.Passes(1, "key: 'k' endpoint: 'GET /healthz'"), 1);
  EXPECT_EQ(sidecar.At(23h).Passes(1, kSearch), 1);
}

TEST(WholePolicy, ProCreditsFollowTheBillingDay) {
  Sidecar sidecar(kPolicy);
  const auto spends_all_on = [&](int days_after_new_year) {
    return sidecar.At(std::chrono::days(days_after_new_year))
        .Passes(1, absl::StrCat("key: 'k' cost: 500000 ", kPro,
                                "attributes {key: 'billing_anchor' value: '2027-01-31'}"));
  };
  // The 1st, 27th and 28th of February, and the 30th and 31st of March.
  EXPECT_EQ(spends_all_on(31), 1);
  EXPECT_EQ(spends_all_on(57), 0);
  EXPECT_EQ(spends_all_on(58), 1);
  EXPECT_EQ(spends_all_on(88), 0);
  EXPECT_EQ(spends_all_on(89), 1);
}

TEST(WholePolicy, SlotsAndReservationsFollowThePlan) {
  Sidecar sidecar(kPolicy);
  const std::string import = "key: 'k' endpoint: 'POST /v1/import' ";
  EXPECT_EQ(sidecar.Passes(9, import), 1);
  EXPECT_EQ(sidecar.Passes(9, import + kPro), 4);

  EXPECT_TRUE(CallAndSettle(sidecar, kChat, "amounts {key: 'tokens' value: 8000}"));
  EXPECT_EQ(sidecar.Passes(9, kChat), 3);
  EXPECT_EQ(sidecar.Passes(200, absl::StrCat(kChat, kPro)), 95);
}

TEST(WholePolicy, ASettlementReachesEachLimitOfThePlan) {
  Sidecar sidecar(kPolicy);
  const std::string chat = absl::StrCat(kChat, kPro);
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(CallAndSettle(sidecar, chat, "amounts {key: 'tokens' value: 1000}"));
  }
  const auto usage = sidecar.Check(chat + "peek: true all_limits: true");
  std::vector<int64_t> remaining;
  for (const auto& limit : usage.limits()) {
    if (limit.rule() == "tokens") remaining.push_back(limit.remaining());
  }
  EXPECT_THAT(remaining, testing::ElementsAre(200'000, 89'800'000));
}

TEST(WholePolicy, ParallelLoginsStartNoPenalty) {
  Sidecar sidecar(kPolicy);
  EXPECT_EQ(sidecar.Passes(30, kLogin), 5);
  EXPECT_EQ(sidecar.At(10min).Check(kLogin).retry_after().seconds(), 300);
}

TEST(WholePolicy, OnlyFailedLoginsLockOut) {
  Sidecar sidecar(kPolicy);
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(CallAndSettle(sidecar, kLogin, "status: 200"));
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(CallAndSettle(sidecar, kLogin, "status: 401"));
  EXPECT_EQ(sidecar.Check(kLogin).retry_after().seconds(), 900);
  sidecar.At(15min);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(CallAndSettle(sidecar, kLogin, "status: 401"));
  EXPECT_EQ(sidecar.Check(kLogin).retry_after().seconds(), 1800);
}

}  // namespace
}  // namespace penstock
