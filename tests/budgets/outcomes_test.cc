// Rules that count by a call's status, and penalties.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "tests/budgets/deployment.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr const char* kGuess = "ip: '192.0.2.1' attributes {key: 'account' value: 'ann'}";
constexpr std::array<Attribute, 1> kAccount = {{{"account", "ann"}}};
constexpr Call kGuesser = {.ip = "192.0.2.1", .attributes = kAccount};

std::string Login(std::string_view more = "", std::string_view limit = "5/15m",
                  std::string_view algorithm = "sliding_log") {
  return absl::StrCat("rules: [{name: login, per: [account, ip], limit: ", limit,
                      ", algorithm: ", algorithm,
                      ", count_status: [401, 403], clear_status: [2xx], "
                      "penalty: {for: 15m, factor: 2, max: 24h}",
                      more, "}]");
}

class Outcomes : public Deployment {
 protected:
  // Makes calls in turn that end with `status`, a second apart. Returns how many passed.
  int Try(int count, int status) {
    int passed = 0;
    for (int i = 0; i < count; ++i) {
      const auto call = Check(kGuess);
      passed += Passed(call) ? 1 : 0;
      clock_.Advance(1s);
      Settle(call.lease_id(), absl::StrCat("status: ", status));
    }
    return passed;
  }

  int64_t Wait() { return Check(kGuess).retry_after().seconds(); }
  Micros PenaltyLeft() { return Operate(Purpose::kInspect, kGuesser).penalty_left; }
};
INSTANTIATE_TEST_SUITE_P(All, Outcomes, Everywhere());

TEST_P(Outcomes, ParallelGuessesCannotOutrunTheLimitAndStartNoPenalty) {
  Load(Login());
  const auto calls = CheckAtOnce(30, kGuess);
  EXPECT_EQ(std::ranges::count_if(calls, Passed), 5);
  EXPECT_TRUE(std::ranges::find_if(calls, Passed)->wants_status());
  EXPECT_EQ(PenaltyLeft(), 0s);
  for (const auto& call : calls) Settle(call.lease_id(), "status: 500");
  EXPECT_EQ(Remaining(kGuess), 5);
}

TEST_P(Outcomes, AGuessCountsEvenIfItsPriceIsZero) {
  Load("costs: [{when: {ip: 192.0.2.1}, cost: 0}]\n" + Login());
  EXPECT_EQ(Try(6, 401), 5);
}

TEST_P(Outcomes, SuccessesAreNotCounted) {
  Load(Login());
  EXPECT_EQ(Try(20, 200), 20);
  EXPECT_EQ(Try(20, 404), 20);
}

TEST_P(Outcomes, FailuresStartAPenaltyThatGrowsAndIsForgotten) {
  Load(Login());
  for (const int64_t seconds : {900, 1800, 3600, 7200, 14'400, 28'800, 57'600, 86'400, 86'400}) {
    ASSERT_EQ(Try(5, 401), 5);
    EXPECT_EQ(Check(absl::StrCat(kGuess, " peek: true")).retry_after().seconds(), 895);
    EXPECT_EQ(PenaltyLeft(), 0s);
    const auto refusal = Check(kGuess);
    EXPECT_EQ(refusal.headers().at("Retry-After"), absl::StrCat(seconds));
    clock_.Advance(std::chrono::seconds(seconds - 1));
    const auto last = Check(kGuess);
    EXPECT_EQ(last.retry_after().seconds(), 1);
    EXPECT_EQ(last.remaining(), 0);
    EXPECT_EQ(last.limit(), 5);
    clock_.Advance(1s);
  }
  clock_.Advance(24h);
  Try(5, 401);
  EXPECT_EQ(Wait(), 900);
}

TEST_P(Outcomes, ParallelRefusalsStartOnePenalty) {
  Load(Login());
  Try(5, 403);
  for (const auto& call : CheckAtOnce(12, kGuess)) EXPECT_EQ(call.retry_after().seconds(), 900);
}

TEST_P(Outcomes, ACallWithNoStatusStaysCountedAndSoDoesOneThatRunsOut) {
  Load(Login(", lease: 1m"));
  EXPECT_EQ(Try(4, 0), 4);
  const auto hung = Check(kGuess);
  clock_.Advance(1min - 1us);
  EXPECT_FALSE(Passed(Check(kGuess)));
  EXPECT_EQ(PenaltyLeft(), 0s);
  clock_.Advance(1us);
  EXPECT_EQ(Wait(), 900);
  Settle(hung.lease_id(), "status: 404");
  EXPECT_EQ(Remaining(kGuess), 0);
}

TEST_P(Outcomes, ASuccessForgetsFinishedFailuresButNoOpenGrant) {
  for (const char* algorithm : {"sliding_log", "sliding_counter", "fixed_window", "token_bucket"}) {
    SCOPED_TRACE(algorithm);
    Load(Login("", "5/day", algorithm));
    const auto open = Check(kGuess);
    clock_.Advance(1s);
    Try(3, 401);
    Try(1, 204);
    EXPECT_EQ(Remaining(kGuess), 4);
    EXPECT_EQ(Settle(open.lease_id(), "status: 404").remaining(), 5);
  }
}

TEST_P(Outcomes, ASuccessClearsALongLog) {
  Load(Login("", "200/day"));
  std::vector<std::string> open;
  for (int i = 0; i < 50; ++i) {
    open.push_back(Check(kGuess).lease_id());
    clock_.Advance(1s);
    Try(1, 401);
  }
  const std::string success = Check(kGuess).lease_id();
  EXPECT_EQ(Settle(success, "status: 200").remaining(), 150);
  for (const std::string& lease : open) {
    EXPECT_FALSE(Settle(success, "status: 200").settled());
    Settle(lease, "status: 404");
  }
  EXPECT_EQ(Remaining(kGuess), 200);
}

TEST_P(Outcomes, APenaltyOutlastsASuccessAndAReloadButNotAReset) {
  Load(Login());
  const auto slow = Check(kGuess);
  Load(Login("", "4/15m"));
  Try(3, 401);
  Load(Login("", "3/15m"));
  EXPECT_EQ(Wait(), 900);
  Settle(slow.lease_id(), "status: 200");
  Load(Login("", "100/hour", "token_bucket"));
  EXPECT_EQ(Wait(), 900);
  EXPECT_EQ(PenaltyLeft(), 15min);

  Operate(Purpose::kReset, kGuesser);
  // An instance asks the store again about a bucket that it has just refused only after a moment.
  clock_.Advance(1s);
  Load(Login());
  EXPECT_EQ(Try(5, 401), 5);
  EXPECT_EQ(Wait(), 900);
}

TEST_P(Outcomes, APenaltyNeedsNoStatus) {
  Load("rules: [{name: r, per: [account], limit: [2/second, 100/day], penalty: 1m}]");
  EXPECT_FALSE(Passed(Check(absl::StrCat(kGuess, " cost: 3"))));
  EXPECT_EQ(Check(absl::StrCat(kGuess, " cost: 2")).lease_id(), "");
  EXPECT_EQ(Wait(), 60);
  clock_.Advance(1min);
  EXPECT_TRUE(Passed(Check(kGuess)));
}

TEST_P(Outcomes, NoPenaltyStartsInShadowOrForAnotherRulesRefusal) {
  Load(Login(", shadow: true"));
  EXPECT_EQ(Try(7, 401), 7);
  Load(Login());
  EXPECT_EQ(PenaltyLeft(), 0s);

  Load(
      "rules: [{name: r, per: [ip], limit: 2/day, penalty: 1m}, {name: s, per: [], limit: 1/day}]");
  Try(3, 401);
  EXPECT_EQ(PenaltyLeft(), 0s);
}

TEST_P(Outcomes, NoPenaltyStartsInShadowMode) {
  Load(Login(), {.shadow_mode = true});
  EXPECT_EQ(Try(7, 401), 7);
  EXPECT_EQ(PenaltyLeft(), 0s);
}

TEST_P(Outcomes, ComeFromEnvoyWithTheRelease) {
  Load(Login());
  const auto send = [this](const char* role, const std::string& name, const char* status = "") {
    return Envoy({{{{"ip", "192.0.2.1"}, {"account", "ann"}, {role, name}, {"status", status}}}});
  };
  for (const char* status : {"401", "302", "0", "403", "-"}) {
    send("lease_id", status);
    send("release", status, status);
  }
  EXPECT_EQ(Remaining(kGuess), 1);

  // Without a lease no status can follow.
  EXPECT_EQ(send("other", "x").overall_code(), EnvoyAnswer::OK);
  EXPECT_EQ(send("lease_id", "refused").overall_code(), EnvoyAnswer::OVER_LIMIT);
  send("release", "refused", "200");
  EXPECT_EQ(PenaltyLeft(), 15min);
  Load("rules: [{name: login, per: [account, ip], limit: 5/15m, algorithm: sliding_log}]");
  EXPECT_EQ(Remaining(kGuess), 0);
}

TEST_P(Outcomes, AMeterCanCountOnlyCallsThatSucceed) {
  Load(
      "rules: [{name: r, per: [ip], limit: 100/day, meter: m, reserve: 10, count_status: "
      "200-299}]");
  const auto calls = CheckAtOnce(2, kGuess);
  EXPECT_EQ(Settle(calls[0].lease_id(), "status: 500 amounts {key: 'm' value: 7}").remaining(), 90);
  EXPECT_EQ(Settle(calls[1].lease_id(), "status: 299 amounts {key: 'm' value: 7}").remaining(), 93);
}

TEST(GrantTerms, MistakesAreExplained) {
  for (const auto& [keys, error] : std::initializer_list<std::pair<const char*, const char*>>{
           {"limit: 5/m, reserve: 1", "reserve goes only with meter"},
           {"limit: 5/m, meter: m, reserve: 0", "reserve must be from 1"},
           {"limit: 5/m, count_status: [4x1]", "is no HTTP status"},
           {"limit: 5/m, count_status: 504-500", "is no HTTP status"},
           {"limit: 5/m, count_status: 500-", "is no HTTP status"},
           {"limit: 5/m, count_status: 600", "is no HTTP status"},
           {"limit: 5/m, count_status: []", "names no status"},
           {"limit: 5/m, clear_status: 2xx", "an account of their own"},
           {"limit: 5/m, count_status: 2xx, clear_status: 200", "in both"},
           {"limit: 5/m, meter: m, count_status: 200", "needs reserve"},
           {"limit: 5/m, count_status: 200, count_refused: true", "count_refused does not go"},
           {"limit: 5/m, lease: 1m", "lease goes only with"},
           {"limit: 5/m, count_status: 401, lease: 0", "lease must be"},
           {"limit: 5/m, penalty: {max: 1h}", "needs its length"},
           {"limit: 5/m, penalty: {for: 1h, max: 1m}", "at least as long"},
           {"limit: 5/m, penalty: {for: 1h, factor: 0.5}", "factor must be"},
           {"limit: 5/m, penalty: {for: 1h, factor: nan}", "factor must be"},
           {"limit: 5/m, penalty: {for: 1h, facter: 2}", "factor"},
           {"concurrent: 5, penalty: 1m", "concurrent does not go"}}) {
    EXPECT_THAT(
        PolicyOf(absl::StrCat("rules: [{name: r, per: [ip], ", keys, "}]")).status().message(),
        HasSubstr(error))
        << keys;
  }
}

}  // namespace
}  // namespace penstock
