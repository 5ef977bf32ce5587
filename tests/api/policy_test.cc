// Policies through both services. The tests named after a problem are ones that
// users of other limiters have reported.

#include <gmock/gmock.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tests/api/sidecar.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Headers = std::map<std::string, std::string>;

std::string PerKey(std::string_view limit, std::string_view algorithm = "fixed_window") {
  return absl::StrCat("rules: [{name: r, per: [key], limit: ", limit, ", algorithm: ", algorithm,
                      "}]");
}

std::string UnixTime(Micros since_start) {
  return absl::StrCat(CeilSeconds(ManualClock::kDefaultStart + since_start));
}

std::string RetryAfter(const v1::ShouldRateLimitResponse& answer) {
  return answer.headers().contains("Retry-After") ? answer.headers().at("Retry-After") : "none";
}

constexpr const char* kPro =
    "rules: [{name: pro, per: [key], limit: 600/minute, burst: 1200, burst_window: 10s,"
    " message: 'Slow \"down\"'}]";

TEST(Answer, HasTheHeadersAndBodyOfARefusal) {
  Sidecar sidecar(kPro);
  EXPECT_EQ(HeadersOf(sidecar.Envoy({{"key", "k"}}, "hits_addend {value: 13}")),
            (Headers{{"X-RateLimit-Limit", "600"},
                     {"X-RateLimit-Remaining", "587"},
                     {"X-RateLimit-Reset", UnixTime(2s)}}));
  EXPECT_EQ(sidecar.Passes(1300), 1187);

  const EnvoyResponse refusal = sidecar.Envoy({{"key", "Bearer k"}});
  EXPECT_EQ(HeadersOf(refusal), (Headers{{"X-RateLimit-Limit", "600"},
                                         {"X-RateLimit-Remaining", "-600"},
                                         {"X-RateLimit-Reset", UnixTime(120s)},
                                         {"Retry-After", "60"},
                                         {"Content-Type", "application/json"}}));
  EXPECT_EQ(refusal.raw_body(),
            R"({"error":"rate_limited","message":"Slow \"down\"","retry_after_seconds":60})");
  EXPECT_EQ(refusal.statuses(0).code(), EnvoyResponse::OVER_LIMIT);
  EXPECT_EQ(sidecar.Check().body(), refusal.raw_body());
}

TEST(Answer, HasNoRetryAfterForACallThatCanNeverFit) {
  Sidecar sidecar(kPro);
  const auto answer = sidecar.Check("key: 'k' cost: 18446744073709551615");
  EXPECT_EQ(answer.verdict(), v1::VERDICT_REFUSE);
  EXPECT_FALSE(answer.has_retry_after());
  EXPECT_EQ(RetryAfter(answer), "none");
  EXPECT_EQ(answer.body(), R"({"error":"rate_limited","message":"Slow \"down\""})");
  EXPECT_EQ(answer.remaining(), 600);
}

TEST(Answer, DescribesTheLongestWaitButSpeaksForTheFirstRule) {
  Sidecar sidecar(R"(rules:
    - {name: short, per: [key], limit: 1/second, error: too_fast}
    - {name: long, per: [key], limit: 1/hour})");
  EXPECT_EQ(sidecar.Passes(1), 1);
  const auto answer = sidecar.Check();
  EXPECT_EQ(answer.rule(), "long");
  EXPECT_EQ(answer.error(), "too_fast");
  EXPECT_EQ(RetryAfter(answer), "3600");
}

TEST(Answer, WaitsOutABurstWindowThatEndsMeanwhile) {
  Sidecar sidecar(R"(rules:
    - {name: pro, per: [key], limit: 600/minute, burst: 1200, burst_window: 10s}
    - {name: slow, per: [key], when: {endpoint: /slow}, limit: 1/20s})");
  const std::string slow = "key: 'k' endpoint: '/slow'";
  EXPECT_EQ(sidecar.Passes(999) + sidecar.Passes(1, slow), 1000);
  EXPECT_EQ(RetryAfter(sidecar.Check(slow)), "40");
  EXPECT_EQ(sidecar.At(40s - 1us).Passes(1, slow), 0);
  EXPECT_EQ(sidecar.At(40s).Passes(1, slow), 1);
}

TEST(Answer, WaitsForALimitThatTheRefusedCallItselfSpent) {
  Sidecar sidecar(R"(rules:
    - {name: key, per: [key], limit: 1/second}
    - {name: guard, per: [], limit: 2/minute, count_refused: true})");
  EXPECT_EQ(sidecar.Passes(1), 1);
  EXPECT_EQ(RetryAfter(sidecar.Check()), "30");
  EXPECT_EQ(sidecar.At(30s).Passes(1), 1);
}

TEST(Reported, TwiceTheLimitPassesAroundABoundary) {
  for (const char* algorithm : {"sliding_log", "sliding_counter"}) {
    Sidecar sidecar(PerKey("5/minute", algorithm));
    EXPECT_EQ(sidecar.At(59s).Passes(5), 5);
    EXPECT_EQ(sidecar.At(61s).Passes(5), 0);
    EXPECT_FALSE(IsOk(sidecar.Envoy({{"key", "k"}})));
  }
}

TEST(Reported, NoThirtySecondWindow) {
  Sidecar sidecar(PerKey("2/30s"));
  EXPECT_EQ(sidecar.At(0s).Passes(1) + sidecar.At(1s).Passes(1), 2);
  EXPECT_EQ(RetryAfter(sidecar.At(2s).Check()), "28");
  EXPECT_EQ(sidecar.Check().period().seconds(), 30);
  const EnvoyResponse later = sidecar.At(30s).Envoy({{"key", "k"}});
  EXPECT_TRUE(IsOk(later));
  EXPECT_EQ(later.statuses(0).current_limit().unit(), EnvoyResponse::RateLimit::UNKNOWN);
}

TEST(Reported, OneLimitPerKey) {
  Sidecar sidecar(R"(plans:
  both: [{limit: 2/second, algorithm: fixed_window}, {limit: 5/day, algorithm: fixed_window}]
default_plan: both
rules: [{name: key, per: [key], limit: plan}])");
  EXPECT_EQ(sidecar.At(0s).Passes(3), 2);
  EXPECT_EQ(sidecar.At(1s).Passes(3), 2);
  EXPECT_EQ(sidecar.At(2s).Passes(3), 1);
}

TEST(Reported, MonthsOfThirtyDays) {
  Sidecar sidecar(PerKey("1/month"));
  const Micros april = std::chrono::days(31 + 28 + 31);
  EXPECT_EQ(sidecar.At(april - 1s).Passes(1), 1);
  EXPECT_EQ(sidecar.At(april).Passes(1), 1);
  EXPECT_EQ(RetryAfter(sidecar.At(april + std::chrono::days(30) - 1s).Check()), "1");
}

int PassesOfSteadyCalls(const std::string& rules, int calls, Micros gap) {
  Sidecar sidecar(rules);
  int passed = 0;
  for (int i = 0; i < calls; ++i) passed += sidecar.At(i * gap).Passes(1);
  return passed;
}

TEST(Reported, RefillStallsOrDoublesUnderSteadyCalls) {
  EXPECT_EQ(PassesOfSteadyCalls(PerKey("10/30s", "token_bucket"), 30, 1s), 19);
  EXPECT_EQ(PassesOfSteadyCalls(PerKey("3/second", "token_bucket"), 100, 100ms), 32);
}

TEST(Reported, HighRatesRoundToZeroAndZeroCrashes) {
  EXPECT_EQ(PassesOfSteadyCalls(PerKey("2000/second, burst: 1", "token_bucket"), 4000, 250us),
            2000);
  EXPECT_EQ(PassesOfSteadyCalls(PerKey("0/second", "token_bucket"), 10, 1s), 0);
}

TEST(Reported, OneUsersRetriesDrainASharedLimit) {
  const std::string own = "- {name: own, per: [key], limit: 2/minute, algorithm: fixed_window}\n";
  const std::string all = "- {name: all, per: [], limit: 5/minute, algorithm: fixed_window}\n";
  for (const std::string& rules : {own + all, all + own}) {
    Sidecar sidecar("rules:\n" + rules);
    EXPECT_EQ(sidecar.Passes(10, "key: 'a'"), 2);
    EXPECT_EQ(sidecar.Passes(2, "key: 'b'"), 2);
    EXPECT_EQ(sidecar.Passes(2, "key: 'c'"), 1);
  }
}

TEST(Reported, NoWayToLookWithoutPaying) {
  Sidecar sidecar(PerKey("2/minute"));
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(sidecar.Check("key: 'k' peek: true").remaining(), 2);
    EXPECT_EQ(sidecar.Envoy({{"key", "k"}}, "hits_addend {}").statuses(0).limit_remaining(), 2);
  }
  EXPECT_EQ(sidecar.Passes(2), 2);
  EXPECT_EQ(sidecar.Passes(1, "key: 'k' peek: true") + sidecar.Passes(1, "key: 'k' cost: 0"), 0);
  EXPECT_FALSE(IsOk(sidecar.Envoy({{"key", "k"}}, "hits_addend {}")));
}

constexpr const char* kMeterAndSlots = R"(rules:
  - {name: calls, per: [key], limit: 100/day}
  - {name: tokens, per: [key], limit: 1000/hour, algorithm: fixed_window, meter: tokens}
  - {name: slots, per: [key], when: {endpoint: /slots}, concurrent: 2, lease: 30s})";

TEST(Reported, ACostKnownOnlyAfterwardsIsLost) {
  Sidecar sidecar(kMeterAndSlots);
  const auto report = sidecar.Try<v1::ReportResponse, v1::ReportRequest>(
      "Report", "key: 'k' meter: 'tokens' amount: 1500");
  EXPECT_EQ(report->remaining(), -500);
  EXPECT_EQ(sidecar.Check().rule(), "tokens");
  EXPECT_EQ(sidecar.Passes(1), 0);

  const auto refund = sidecar.Try<v1::RefundResponse, v1::RefundRequest>(
      "Refund", "key: 'k' meter: 'tokens' amount: 501");
  EXPECT_EQ(refund->remaining(), 1);
  EXPECT_EQ(sidecar.Passes(101, "key: 'k' cost: 2"), 50);
}

TEST(Reported, NoCapOnCallsInFlight) {
  Sidecar sidecar(kMeterAndSlots);
  const auto take = [&] { return sidecar.Check("key: 'k' endpoint: '/slots'").lease_id(); };
  const std::string a = take();
  EXPECT_NE(take(), "");
  const std::string c = take();
  EXPECT_EQ(c, "");
  EXPECT_FALSE(sidecar.Release(c));
  EXPECT_EQ(take(), "");
  EXPECT_TRUE(sidecar.Release(a));
  EXPECT_FALSE(sidecar.Release(a));
  EXPECT_NE(take(), "");
  EXPECT_EQ(take(), "");
  sidecar.At(31s);
  EXPECT_NE(take(), "");
}

TEST(Reported, NoRetryAfter) {
  Sidecar sidecar(PerKey("1/minute"));
  EXPECT_EQ(RetryAfter(sidecar.At(10s).Check()), "none");
  EXPECT_EQ(HeadersOf(sidecar.At(20s).Envoy({{"key", "k"}}))["Retry-After"], "40");
}

TEST(Reported, TheWaitIsRoundedDown) {
  Sidecar sidecar(PerKey("1/2s", "token_bucket"));
  std::vector<std::string> waits;
  for (const Micros time : {0ms, 0ms, 500ms, 1900ms, 2000ms}) {
    waits.push_back(RetryAfter(sidecar.At(time).Check()));
  }
  EXPECT_THAT(waits, ElementsAre("none", "2", "2", "1", "none"));
}

TEST(Reported, TheLogCannotNameTheRule) {
  Sidecar sidecar(R"(rules:
    - {name: per-ip, per: [ip], limit: 100/minute}
    - {name: login, per: [ip], when: {endpoint: /login}, limit: 1/minute})");
  const Entries login = {{"remote_address", "192.0.2.1"}, {"path", "/login"}};
  EXPECT_FALSE(sidecar.Envoy(login).has_dynamic_metadata());
  EXPECT_EQ(sidecar.Envoy(login).dynamic_metadata().fields().at("rule").string_value(), "login");
}

TEST(Reported, NoTrialOfALowerLimit) {
  Sidecar sidecar(R"(rules:
    - {name: trial, per: [key], limit: 2/minute, shadow: true}
    - {name: enforced, per: [key], limit: 4/minute})");
  for (int call = 1; call <= 5; ++call) {
    const EnvoyResponse answer = sidecar.Envoy({{"key", "k"}});
    EXPECT_EQ(IsOk(answer), call <= 4);
    EXPECT_EQ(HeadersOf(answer)["X-RateLimit-Limit"], "4");
    EXPECT_EQ(answer.dynamic_metadata().fields().contains("shadow_rule"), call >= 3);
  }
}

TEST(Reload, KeepsUseAcrossAChangeOfPlanOrOrder) {
  const auto policy = [](std::string_view plan, std::string_view first_rule) {
    return absl::StrCat(
        "plans: {small: {limit: 2/minute}, large: {limit: 5/minute}}\ndefault_plan: ", plan,
        "\nrules: [", first_rule, "{name: key, per: [key], limit: plan}]");
  };
  Sidecar sidecar(policy("small", ""));
  EXPECT_EQ(sidecar.Passes(3), 2);
  sidecar.Reload(policy("large", "{name: new, per: [key], limit: 99/hour}, "));
  EXPECT_EQ(sidecar.Passes(4), 3);
}

TEST(Envoy, PoolsDescriptorsAndTakesTheLargestCost) {
  Sidecar sidecar("rules: [{name: r, per: [key, tenant], limit: 100/day}]");
  EnvoyRequest request =
      RequestOf({{{{"key", "\xff\xfe"}}, "hits_addend {value: 3}"}, {{{"tenant", "t"}}, ""}});
  EXPECT_EQ(sidecar.Envoy(request).statuses(1).limit_remaining(), 97);
  request.set_hits_addend(10);
  EXPECT_EQ(sidecar.Envoy(request).statuses(0).limit_remaining(), 87);
  request.mutable_descriptors(0)->set_is_negative_hits(true);
  auto& charged_at = *request.mutable_descriptors(0)->add_entries();
  charged_at.set_key("charged_at");
  charged_at.set_value(absl::StrCat(ManualClock::kDefaultStart.count()));
  EXPECT_EQ(sidecar.Envoy(request).statuses(0).limit_remaining(), 90);
}

TEST(Envoy, ReleasesAndReportsInOneEndOfStreamCall) {
  Sidecar sidecar(kMeterAndSlots);
  const auto take = [&](const std::string& name) {
    return IsOk(sidecar.Envoy({{"key", "k"}, {"path", "/slots"}, {"lease_id", name}}));
  };
  EXPECT_TRUE(take("a") && take(""));
  EXPECT_FALSE(take("a"));
  EXPECT_TRUE(IsOk(sidecar.Envoy({{"key", "k"}, {"path", "/slots"}})));
  EXPECT_TRUE(IsOk(sidecar.Envoy({{"key", "k"}, {"release", "unknown"}})));
  EXPECT_FALSE(take("c"));

  EXPECT_TRUE(
      IsOk(sidecar.Envoy(RequestOf({{{{"key", "k"}, {"release", "a"}}, ""},
                                    {{{"meter", "tokens"}}, "hits_addend {value: 950}"}}))));
  EXPECT_TRUE(take("c"));
  EXPECT_EQ(sidecar.Check().remaining(), 50);
  EXPECT_EQ(sidecar.Passes(100), 95);
}

TEST(Envoy, IsHeldForItsTurnWithinItsDeadline) {
  Sidecar sidecar(PerKey("10/second, queue: 3", "leaky_bucket"));
  sidecar.max_hold = 150ms;
  for (const Micros hold : {0ms, 100ms}) {
    EXPECT_TRUE(IsOk(sidecar.Envoy({{"key", "k"}})));
    EXPECT_EQ(sidecar.hold, hold);
  }
  EXPECT_FALSE(IsOk(sidecar.Envoy({{"key", "k"}})));
  EXPECT_EQ(sidecar.Check().delay().nanos(), 200'000'000);
  EXPECT_EQ(sidecar.hold, 0s);
}

TEST(Envoy, CountsAMalformedAddressAndAdmitsAnUnknownDomain) {
  Sidecar sidecar("rules: [{name: r, per: [ip], limit: 1/day}]");
  EnvoyRequest request = RequestOf({{{{"remote_address", "nonsense"}}, ""}});
  EXPECT_TRUE(IsOk(sidecar.Envoy(request)));
  EXPECT_FALSE(IsOk(sidecar.Envoy(request)));
  request.set_domain("unknown");
  EXPECT_TRUE(IsOk(sidecar.Envoy(request)));
}

TEST(Envoy, RefusesWhatIsMalformedOrPastALimit) {
  Sidecar sidecar(PerKey("1/day"));
  const auto code = [&](const EnvoyRequest& request) {
    return sidecar.Invoke("Envoy", request.SerializeAsString()).status().code();
  };
  const auto shaped = [](size_t descriptors, size_t entries) {
    return RequestOf({descriptors, {Entries(entries, {"key", "k"}), ""}});
  };
  EXPECT_EQ(sidecar.Invoke("Envoy", "\xff").status().code(), absl::StatusCode::kInternal);
  EXPECT_EQ(code({}), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(code(shaped(0, 0)), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(code(shaped(257, 1)), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(code(shaped(1, 129)), absl::StatusCode::kResourceExhausted);
  EXPECT_TRUE(IsOk(sidecar.Envoy(shaped(256, 128))));
}

TEST(Native, FailsAWholeBatchUncharged) {
  Sidecar sidecar(PerKey("1000/day"));
  const auto batch = [&](int good, std::string text) {
    for (int i = 0; i < good; ++i) text.insert(0, "requests {key: 'k'} ");
    return sidecar.Try<v1::ShouldRateLimitBatchResponse, v1::ShouldRateLimitBatchRequest>(
        "ShouldRateLimitBatch", text);
  };
  EXPECT_THAT(batch(2, "requests {ip: '1.2.3'}").status().message(), HasSubstr("requests[2]: ip"));
  EXPECT_EQ(batch(1001, "").status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(batch(0, "")->responses_size(), 0);
  EXPECT_EQ(batch(1000, "")->responses(999).verdict(), v1::VERDICT_ALLOW);
  EXPECT_EQ(sidecar.Passes(1), 0);
}

TEST(Native, NamesAMissingMeter) {
  Sidecar sidecar(kMeterAndSlots);
  const auto report = [&](const std::string& text) {
    return sidecar.Try<v1::ReportResponse, v1::ReportRequest>("Report", text).status().code();
  };
  EXPECT_EQ(report("amount: 1"), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(report("amount: 1 meter: 'bytes'"), absl::StatusCode::kNotFound);
}

TEST(Native, RenewsOnlyALiveLease) {
  Sidecar sidecar(kMeterAndSlots);
  const std::string id = sidecar.Check("key: 'k' endpoint: '/slots'").lease_id();
  const auto renew = [&](const std::string& lease_id) {
    return sidecar
        .Try<v1::RenewResponse, v1::RenewRequest>("Renew", "lease_id: '" + lease_id + "'")
        ->renewed();
  };
  sidecar.At(29s);
  EXPECT_TRUE(renew(id));
  sidecar.At(58s);
  EXPECT_TRUE(renew(id));
  EXPECT_FALSE(renew("nonsense"));
  sidecar.At(88s);
  EXPECT_FALSE(renew(id));
}

TEST(Native, FreesNothingForAnAlteredLeaseId) {
  Sidecar sidecar(kMeterAndSlots);
  const std::string slots = "key: 'k' endpoint: '/slots'";
  std::string bytes;
  ASSERT_TRUE(absl::WebSafeBase64Unescape(sidecar.Check(slots).lease_id(), &bytes));
  for (char& byte : bytes) {
    byte ^= 1;
    EXPECT_FALSE(sidecar.Release(absl::WebSafeBase64Escape(bytes)));
    byte ^= 1;
  }
  EXPECT_EQ(sidecar.Passes(2, slots), 1);
}

}  // namespace
}  // namespace penstock
