#include <gtest/gtest.h>

#include "tests/algorithms/one_bucket.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr Limit kPro = {.count = 600, .period = 1min, .burst = 1200, .burst_window = 10s};

Limit FivePerMinute(Algorithm algorithm) {
  return {.algorithm = algorithm, .count = 5, .period = 1min};
}

// The call is refused until `time`, to the tick, and says so.
void ExpectNextPassAt(OneBucket& bucket, Micros time) {
  const Micros elapsed = bucket.now.steady - ManualClock::kDefaultStart;
  EXPECT_EQ(bucket.Call().blocked_until, time - elapsed);
  EXPECT_FALSE(bucket.At(time - 1us).Call().fits);
  EXPECT_TRUE(bucket.At(time).Call().fits);
}

TEST(TokenBucket, AdmitsItsBurstAtOnce) {
  OneBucket bucket({.count = 10, .period = 1s, .burst = 20});
  EXPECT_EQ(bucket.Calls(22), 20);
  ExpectNextPassAt(bucket, 100ms);
}

TEST(TokenBucket, GivesAGreedyCallerTheRatePlusTheBurst) {
  OneBucket bucket({.count = 300, .period = 1min, .burst = 20});
  int passed = 0;
  for (Micros t = 0s; t <= 60s; t += 10ms) passed += bucket.At(t).Calls(25);
  EXPECT_EQ(passed, 320);
}

TEST(TokenBucket, DoesNotDriftAtARateThatDividesNothing) {
  OneBucket bucket({.count = 7, .period = 3s});
  int passed = 0;
  for (Micros t = 0s; t <= 3000s; t += 250ms) passed += bucket.At(t).Calls(8);
  EXPECT_EQ(passed, 7007);
}

TEST(TokenBucket, IgnoresAStepOfTheWallClock) {
  OneBucket bucket({.count = 1, .period = 1min});
  EXPECT_EQ(bucket.Calls(1), 1);
  bucket.now.wall += 1h;
  EXPECT_FALSE(bucket.Call().fits);
  bucket.now.wall -= 2h;
  EXPECT_TRUE(bucket.After(1min).Call().fits);
}

TEST(Overdraft, CountsDownFromTheLimit) {
  OneBucket bucket(kPro);
  EXPECT_EQ(bucket.Calls(13), 13);
  EXPECT_EQ(bucket.Look().remaining, 587);
}

TEST(Overdraft, RefusesUntilTheBalanceIsBackAtZero) {
  OneBucket bucket(kPro);
  EXPECT_EQ(bucket.Calls(1300), 1200);
  EXPECT_EQ(bucket.Call(),
            (Outcome{.fits = false, .remaining = -600, .reset_after = 120s, .blocked_until = 60s}));
  EXPECT_EQ(bucket.At(10s).Call(),
            (Outcome{.fits = false, .remaining = -500, .reset_after = 110s, .blocked_until = 50s}));
  ExpectNextPassAt(bucket, 60s);
}

TEST(Overdraft, EndsWithItsWindow) {
  OneBucket bucket(kPro);
  EXPECT_EQ(bucket.Calls(900), 900);
  EXPECT_TRUE(bucket.At(9s).Call().fits);
  EXPECT_TRUE(bucket.At(10s - 1us).Look().fits);
  const Outcome last = bucket.At(10s).Call();
  EXPECT_FALSE(last.fits);
  EXPECT_EQ(last.remaining, -201);
  EXPECT_EQ(CeilSeconds(last.blocked_until), 21);
}

TEST(Overdraft, NeverTouchesACallerAtTheSustainedRate) {
  OneBucket bucket(kPro);
  int passed = 0;
  for (Micros t = 0s; t < 1h; t += 100ms) passed += bucket.At(t).Calls(1);
  EXPECT_EQ(passed, 36'000);
}

TEST(Overdraft, IsRestoredByARefund) {
  OneBucket bucket(kPro);
  EXPECT_EQ(bucket.Calls(1200), 1200);
  EXPECT_EQ(bucket.Do(Action::kRefund, 5).remaining, -595);
  EXPECT_EQ(bucket.Calls(10), 5);
}

TEST(FixedWindow, LetsTwiceTheLimitThroughAtABoundary) {
  OneBucket bucket(FivePerMinute(Algorithm::kFixedWindow));
  EXPECT_EQ(bucket.At(59s).Calls(5), 5);
  EXPECT_EQ(bucket.At(61s).Calls(5), 5);
  ExpectNextPassAt(bucket, 120s);
}

TEST(FixedWindow, FollowsTheCalendar) {
  // The clock starts on Friday, 1 January 2027.
  const auto first_end = [](Calendar calendar, Micros at) {
    OneBucket bucket({.algorithm = Algorithm::kFixedWindow, .calendar = calendar, .count = 1});
    return bucket.At(at).Call().reset_after + at;
  };
  using std::chrono::days;
  EXPECT_EQ(first_end(Calendar::kWeek, 0s), days(3));
  EXPECT_EQ(first_end(Calendar::kWeek, days(3)), days(10));
  EXPECT_EQ(first_end(Calendar::kMonth, days(31)), days(31 + 28));
  EXPECT_EQ(first_end(Calendar::kMonth, days(365) - 1us), days(365));
  EXPECT_EQ(first_end(Calendar::kYear, days(365)), days(365 + 366));
}

TEST(FixedWindow, IsNeitherForgivenNorFrozenByAStepBack) {
  OneBucket bucket(FivePerMinute(Algorithm::kFixedWindow));
  EXPECT_EQ(bucket.At(30s).Calls(5), 5);
  bucket.now.wall -= 24h;
  EXPECT_EQ(bucket.Call().blocked_until, 30s);
  EXPECT_EQ(bucket.After(30s).Calls(6), 5);
}

TEST(FixedWindow, KeepsItsUseIfAStepForwardIsPutBack) {
  ManualClock clock;
  OneBucket bucket({.algorithm = Algorithm::kFixedWindow, .count = 5, .period = 24h});
  EXPECT_EQ(bucket.Calls(4), 4);
  for (int i = 0; i < 3; ++i) {
    clock.StepWall(24h);
    clock.Advance(2min);
    bucket.now = clock.Now();
    EXPECT_FALSE(IsFresh(bucket.bucket, bucket.now));
    EXPECT_EQ(bucket.Call().remaining, 4);
  }
  clock.StepWall(-72h);
  bucket.now = clock.Now();
  EXPECT_EQ(bucket.Calls(5), 1);
  EXPECT_EQ(bucket.At(24h).Calls(6), 5);
}

TEST(FixedWindow, BelievesAStepForwardInTheEnd) {
  ManualClock clock;
  clock.StepWall(24h);
  EXPECT_EQ(clock.Now().recent_step, 24h);
  clock.Advance(StepDetector::kDoubtFor - 1us);
  EXPECT_EQ(clock.Now().recent_step, 24h);
  clock.Advance(1us);
  EXPECT_EQ(clock.Now().recent_step, 0s);
}

TEST(FixedWindow, CreditsNoRefundToTheNextWindow) {
  OneBucket bucket(FivePerMinute(Algorithm::kFixedWindow));
  EXPECT_EQ(bucket.At(60s - 1us).Calls(1), 1);
  const Micros charged_at = bucket.now.wall;
  EXPECT_EQ(bucket.At(60s).Calls(5), 5);
  EXPECT_EQ(bucket.Refund(1, charged_at).remaining, 0);
}

TEST(SlidingWindows, RefundTheCallOfThatTimeAndNotTheNewest) {
  for (const auto& [algorithm, next] :
       {std::pair(Algorithm::kSlidingLog, 90s), std::pair(Algorithm::kSlidingCounter, 92s)}) {
    OneBucket bucket(FivePerMinute(algorithm));
    const Micros first = bucket.At(1s).now.wall;
    EXPECT_EQ(bucket.Calls(1), 1);
    EXPECT_EQ(bucket.At(30s).Calls(4), 4);
    EXPECT_EQ(bucket.Refund(5, first).remaining, 1);
    EXPECT_EQ(bucket.Calls(2), 1);
    ExpectNextPassAt(bucket, next);
  }
}

TEST(TokenBucket, RefundsNothingOfACallThatHasBeenRefilled) {
  OneBucket bucket({.count = 5, .period = 1h});
  const Micros first = bucket.now.wall;
  EXPECT_EQ(bucket.Calls(1), 1);
  EXPECT_EQ(bucket.At(13min).Calls(6), 5);
  EXPECT_EQ(bucket.Refund(1, first).remaining, 0);
}

TEST(TokenBucket, RefundsOnlyTheRestOfALargeCall) {
  OneBucket bucket({.count = 1000, .period = 1000s});
  const Micros first = bucket.now.wall;
  EXPECT_TRUE(bucket.Call(1000).fits);
  EXPECT_TRUE(bucket.At(990s).Call(990).fits);
  EXPECT_EQ(bucket.Refund(1000, first).remaining, 11);
}

TEST(TokenBucket, JudgesACallAtTheFasterRate) {
  OneBucket bucket({.count = 100, .period = 100s});
  EXPECT_EQ(bucket.Calls(90), 90);
  bucket.limit.count = 10;
  ExpectNextPassAt(bucket, 81s);
  // That call was admitted, so it has set the rate.
  EXPECT_EQ(bucket.Call().blocked_until, 10s);
  bucket.limit = {.count = 200, .period = 100s, .burst = 10};
  ExpectNextPassAt(bucket, 81'500ms);
}

TEST(SlidingLog, CountsACallForExactlyOnePeriod) {
  OneBucket bucket(FivePerMinute(Algorithm::kSlidingLog));
  EXPECT_EQ(bucket.At(59s).Calls(5), 5);
  EXPECT_EQ(bucket.At(61s).Calls(5), 0);
  ExpectNextPassAt(bucket, 119s);
}

TEST(SlidingCounter, WeighsTheSlotThatIsSlidingOut) {
  for (const auto& [slots, next] : {std::pair(6, 112s), std::pair(1, 72s)}) {
    OneBucket bucket(FivePerMinute(Algorithm::kSlidingCounter));
    bucket.limit.slots = slots;
    EXPECT_EQ(bucket.At(59s).Calls(5), 5);
    EXPECT_EQ(bucket.At(61s).Calls(5), 0);
    ExpectNextPassAt(bucket, next);
  }
}

TEST(LeakyBucket, SpacesItsQueueEvenly) {
  OneBucket bucket({.algorithm = Algorithm::kLeakyBucket, .count = 10, .period = 1s, .queue = 3});
  for (const Micros delay : {0ms, 100ms, 200ms, 300ms}) {
    const Outcome outcome = bucket.Call();
    EXPECT_TRUE(outcome.fits);
    EXPECT_EQ(outcome.delay, delay);
  }
  EXPECT_EQ(bucket.Calls(2), 0);
  ExpectNextPassAt(bucket, 100ms);
}

TEST(LeakyBucket, RefusesATurnPastTheDeadlineUncharged) {
  OneBucket bucket({.algorithm = Algorithm::kLeakyBucket, .count = 10, .period = 1s, .queue = 3});
  bucket.max_delay = 150ms;
  EXPECT_EQ(bucket.Calls(4), 2);
  bucket.max_delay = kNever;
  EXPECT_EQ(bucket.Call().delay, 200ms);
}

TEST(LeakyBucket, MakesOthersWaitForACostlyCall) {
  OneBucket bucket({.algorithm = Algorithm::kLeakyBucket, .count = 10, .period = 1s});
  EXPECT_EQ(bucket.Call(11).blocked_until, kNever);
  EXPECT_TRUE(bucket.Call(5).fits);
  ExpectNextPassAt(bucket, 500ms);
}

TEST(Concurrency, FreesASlotThatIsNeitherReleasedNorRenewed) {
  OneBucket bucket({.algorithm = Algorithm::kConcurrency, .count = 2, .period = 30s});
  EXPECT_TRUE(bucket.Do(Action::kTakeIfAdmitted, 1, /*lease=*/1).fits);
  EXPECT_TRUE(bucket.Do(Action::kTakeIfAdmitted, 9, /*lease=*/2).fits);
  EXPECT_EQ(bucket.Call().blocked_until, 1s);
  EXPECT_TRUE(bucket.At(20s).Do(Action::kRenew, 1, /*lease=*/1).fits);
  EXPECT_FALSE(bucket.At(30s - 1us).Call().fits);
  EXPECT_FALSE(bucket.At(30s).Do(Action::kRenew, 1, /*lease=*/2).fits);
  EXPECT_EQ(bucket.Calls(2), 1);
}

TEST(Concurrency, GivesARepeatedNameASlotOfItsOwn) {
  OneBucket bucket({.algorithm = Algorithm::kConcurrency, .count = 2, .period = 30s});
  EXPECT_EQ(bucket.Calls(3), 2);
  EXPECT_EQ(bucket.Do(Action::kRelease, 1).remaining, 1);
}

class EveryAlgorithm : public testing::TestWithParam<Algorithm> {
 protected:
  static Limit PerHour(int64_t count) {
    return {.algorithm = GetParam(),
            .count = count,
            .period = 1h,
            .queue = std::max<int64_t>(count - 1, 0)};
  }
};

TEST_P(EveryAlgorithm, RefusesAllAtZero) {
  EXPECT_EQ(OneBucket(PerHour(0)).Call(),
            (Outcome{.fits = false,
                     .reset_after = GetParam() == Algorithm::kFixedWindow ? 1h : 0h,
                     .blocked_until = kNever}));
}

TEST_P(EveryAlgorithm, KeepsWhatWasUsedWhenTheLimitChanges) {
  OneBucket bucket(PerHour(10));
  EXPECT_EQ(bucket.Calls(7), 7);
  bucket.limit = PerHour(20);
  EXPECT_EQ(bucket.Look().remaining, 13);
  bucket.limit = PerHour(4);
  EXPECT_EQ(bucket.Look().remaining, -3);
  EXPECT_EQ(bucket.Calls(1), 0);
  bucket.limit = PerHour(10);
  EXPECT_EQ(bucket.Calls(10), 3);
}

TEST_P(EveryAlgorithm, KeepsUseThatAReportAddsUnderASmallerLimit) {
  OneBucket bucket(PerHour(1'000'000));
  EXPECT_TRUE(bucket.Call(900'000).fits);
  for (const int64_t count : {1, 0}) {
    bucket.limit = PerHour(count);
    bucket.Do(Action::kTakeAlways, 5);
  }
  bucket.limit = PerHour(1'000'000);
  EXPECT_EQ(bucket.Look().remaining, 99'990);
}

TEST_P(EveryAlgorithm, RefundsOnlyWhatIsStillCounted) {
  OneBucket bucket(PerHour(10));
  const Micros first = bucket.At(59min).now.wall;
  EXPECT_EQ(bucket.Calls(2), 2);
  EXPECT_EQ(bucket.After(1ms).Refund(1, first).remaining, 9);
  EXPECT_EQ(bucket.At(130min).Calls(10), 10);
  EXPECT_EQ(bucket.Refund(1, first).remaining, 0);
  EXPECT_EQ(bucket.Refund(1, bucket.now.wall).remaining, 1);
}

TEST_P(EveryAlgorithm, StartsAfreshUnderAnotherAlgorithm) {
  OneBucket bucket({.algorithm = Algorithm::kConcurrency, .count = 3, .period = 1h});
  EXPECT_EQ(bucket.Calls(3), 3);
  bucket.limit = PerHour(3);
  EXPECT_EQ(bucket.Calls(4), 3);
}

TEST_P(EveryAlgorithm, RefundsNoFurtherThanFull) {
  OneBucket bucket(PerHour(10));
  EXPECT_EQ(bucket.Calls(7), 7);
  EXPECT_EQ(bucket.Do(Action::kRefund, 3).remaining, 6);
  EXPECT_EQ(bucket.Do(Action::kRefund, kMaxCost).remaining, 10);
  EXPECT_TRUE(IsFresh(bucket.bucket, bucket.now));
}

TEST_P(EveryAlgorithm, RecordsDebt) {
  OneBucket bucket(PerHour(1000));
  bucket.limit.runs_into_debt = true;
  EXPECT_EQ(bucket.Do(Action::kTakeUnlessInDebt, 1500).remaining, -500);
  EXPECT_EQ(bucket.Do(Action::kTakeUnlessInDebt, 1500).remaining, -500);
  EXPECT_EQ(bucket.Do(Action::kTakeAlways, 100).remaining, -600);
  EXPECT_FALSE(bucket.Look(0).fits);
  const Micros wait = bucket.Look().blocked_until;
  EXPECT_FALSE(bucket.After(wait - 1us).Look().fits);
  EXPECT_TRUE(bucket.After(1us).Look().fits);
}

TEST_P(EveryAlgorithm, SurvivesEndlessDebt) {
  for (const Micros period : {Micros(1ms), kMaxPeriod}) {
    for (const int64_t count : {int64_t{1}, kMaxCount}) {
      OneBucket bucket(PerHour(count));
      bucket.limit.period = period;
      bucket.limit.runs_into_debt = true;
      for (int i = 0; i < 5000; ++i) bucket.After(1us).Do(Action::kTakeAlways, kMaxCost);
      const Outcome outcome = bucket.Do(Action::kTakeAlways, kMaxCost);
      EXPECT_LT(outcome.remaining, 0);
      EXPECT_GE(outcome.remaining, -kMaxUsed);
      EXPECT_LE(outcome.reset_after, kMaxRefill);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryAlgorithm,
                         testing::Values(Algorithm::kTokenBucket, Algorithm::kFixedWindow,
                                         Algorithm::kSlidingLog, Algorithm::kSlidingCounter,
                                         Algorithm::kLeakyBucket));

TEST(Validate, AcceptsTheExtremesAndNothingPastThem) {
  EXPECT_TRUE(Validate({.count = kMaxCount, .period = kMaxPeriod}).ok());
  EXPECT_TRUE(Validate({.count = 0, .period = 1ms}).ok());
  EXPECT_FALSE(Validate({.count = kMaxCount + 1}).ok());
  EXPECT_FALSE(Validate({.count = 1, .period = kMaxPeriod + 1ms}).ok());
  EXPECT_FALSE(Validate({.count = 1, .period = 1500us}).ok());
  EXPECT_FALSE(Validate({.count = 1, .period = kMaxPeriod, .burst = 11}).ok());
  EXPECT_FALSE(Validate({.count = 10, .burst = 9, .burst_window = 1s}).ok());
  EXPECT_FALSE(Validate({.slots = 0, .count = 10}).ok());
}

}  // namespace
}  // namespace penstock
