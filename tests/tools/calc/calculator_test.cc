#include "service/tools/calc/calculator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "service/rules/limit_syntax.h"
#include "service/tools/calc/sample_bucket.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using enum Algorithm;
using enum Forecast::Kind;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;

constexpr Limit kPro = {.count = 600, .period = 1min, .burst = 1200, .burst_window = 10s};

int64_t MaxRequests(const Limit& limit, Micros window) {
  return Calculate({.limit = limit, .window = window}).value().max_requests;
}

TEST(CalculatorTest, MaxRequestsIsRateTimesWindowPlusBurstRoundedDown) {
  EXPECT_EQ(MaxRequests({.count = 300, .period = 1min, .burst = 20}, 60s), 320);
  EXPECT_EQ(MaxRequests({.count = 300, .period = 1min}, 60s), 300);
  EXPECT_EQ(MaxRequests({.count = 1000, .period = 24h, .burst = 50}, 24h), 1050);
  EXPECT_EQ(MaxRequests({.count = 1000, .period = 24h, .burst = 50}, 1min), 50);
  EXPECT_EQ(MaxRequests({.count = 1, .period = 3s}, 9s - 1us), 2);
  EXPECT_EQ(MaxRequests({.count = kMaxCount, .period = kMaxPeriod}, kMaxPeriod / 2), kMaxCount / 2);
  EXPECT_EQ(MaxRequests({.count = 0, .burst = 5}, 1min), 0);
}

TEST(CalculatorTest, RefusesWhatItCannotAnswer) {
  EXPECT_FALSE(Calculate({.limit = {.count = 1}, .window = 0s}).ok());
  EXPECT_FALSE(Calculate({.limit = {.count = 1}, .window = kMaxPeriod + 1s}).ok());
  EXPECT_THAT(
      Calculate({.limit = {.count = kMaxCount, .period = 1ms}, .window = 24h}).status().message(),
      HasSubstr("too many"));
}

TEST(CalculatorTest, GivesThePacingAndTheHeaders) {
  const Calculation result = Calculate({.limit = kPro, .window = 1min}).value();
  EXPECT_EQ(result.interval, 100ms);
  EXPECT_THAT(result.headers,
              ElementsAre(FieldsAre(1, true, 599, 100ms, 0s), FieldsAre(1200, true, -600, 120s, 0s),
                          FieldsAre(1201, false, -600, 120s, 60s)));
}

TEST(CalculatorTest, WorstCasesOfAMinute) {
  const auto worst = [](Algorithm algorithm) {
    return WorstCase({.algorithm = algorithm, .count = 300, .period = 1min}, 1min);
  };
  EXPECT_EQ(worst(kTokenBucket), 600);
  EXPECT_EQ(worst(kFixedWindow), 600);
  EXPECT_EQ(worst(kSlidingLog), 300);
  EXPECT_EQ(worst(kSlidingCounter), 599);
  EXPECT_EQ(worst(kLeakyBucket), 301);
  EXPECT_EQ(WorstCase(kPro, 1min), 1800);
}

TEST(CalculatorTest, ThirtyDaysCanTouchThreeCalendarMonths) {
  const Limit monthly = ParseLimit("10/month", kFixedWindow).value();
  EXPECT_EQ(WorstCase(monthly, 28 * 24h), 20);
  EXPECT_EQ(WorstCase(monthly, 30 * 24h), 30);
}

TEST(CalculatorTest, WorstCaseOfAWindowIsWhatTheBestGreedyCallerGets) {
  for (const Algorithm algorithm : {kFixedWindow, kSlidingLog, kSlidingCounter}) {
    for (const Micros window : {300us, 1000us, 1001us, 1900us, 2750us}) {
      const Limit limit = {.algorithm = algorithm, .slots = 4, .count = 7, .period = 1ms};
      int64_t most = 0;
      for (const Micros start : {0us, 1us, 249us, 250us, 600us, 999us}) {
        SampleBucket sample(limit);
        int64_t calls = 0;
        for (Micros at = start; at < start + window; ++at) {
          while (sample.Take(at).fits) ++calls;
        }
        most = std::max(most, calls);
      }
      const int64_t slack = algorithm == kSlidingCounter ? (window - 1us) / limit.period : 0;
      EXPECT_THAT(WorstCase(limit, window), AllOf(Ge(most), Le(most + slack)))
          << DescribeLimit(limit) << " in " << window.count();
    }
  }
}

TEST(CalculatorTest, FindsTheFirstRefusal) {
  EXPECT_THAT(FirstRefusal({.count = 10, .period = 1s, .burst = 20}, {12, 1s}),
              FieldsAre(kRefused, 9'583'333us, 115));
  EXPECT_EQ(FirstRefusal(kPro, {10, 1s}).kind, kNeverRefused);
  // Tens of millions of calls, which are not made one by one.
  const Forecast slow = FirstRefusal({.count = 1'000'000, .period = 24h}, {12, 1s});
  EXPECT_EQ(slow.kind, kRefused);
  EXPECT_EQ(std::chrono::floor<std::chrono::days>(slow.at).count(), 27);
  EXPECT_EQ(FirstRefusal({.count = 1000, .period = kMaxPeriod}, {1001, kMaxPeriod}).kind,
            kRefusedLater);
}

TEST(CalculatorTest, FirstRefusalAgreesWithMakingEveryCall) {
  std::seed_seq seed = {7};
  std::mt19937 random(seed);
  const auto pick = [&random](int most) { return 1 + static_cast<int>(random() % most); };
  for (int trial = 0; trial < 500; ++trial) {
    Limit limit = {.algorithm = static_cast<Algorithm>(trial % 5),
                   .slots = pick(7),
                   .count = pick(15),
                   .period = pick(5) * 1s,
                   .burst = 1 + pick(30),
                   .queue = pick(10)};
    if (trial % 10 == 0 && limit.burst >= limit.count) limit.burst_window = 2s;
    const Rate rate = {.count = pick(15), .period = pick(5) * 1s};
    Forecast expected;
    SampleBucket sample(limit);
    for (int64_t call = 0; call < 3000 && expected.kind == kNeverRefused; ++call) {
      const Micros at(static_cast<int64_t>(rate.TimeOf(call)));
      if (!sample.Take(at).fits) expected = {kRefused, at, call};
    }
    // Proving that a sliding counter never refuses takes the longest search.
    if (limit.algorithm == kSlidingCounter && expected.kind == kNeverRefused && trial > 10)
      continue;
    EXPECT_THAT(FirstRefusal(limit, rate), FieldsAre(expected.kind, expected.at, expected.passed))
        << "trial " << trial << ": " << DescribeLimit(limit);
  }
}

}  // namespace
}  // namespace penstock
