#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "tests/algorithms/models.h"
#include "tests/algorithms/one_bucket.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr int kSeeds = 300;
constexpr int kCallsPerSeed = 120;

struct Kind {
  Algorithm algorithm;
  bool overdraft = false;
};

// Random limits and traffic. One seed in four uses the largest numbers.
class Traffic {
 public:
  Traffic(Kind kind, int seed) : kind_(kind), random_(seed), extreme_(seed % 4 == 0) {}

  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  bool OneIn(int n) { return Between(1, n) == 1; }

  Limit AnyLimit(Micros period = {}) {
    const int64_t most = extreme_ ? kMaxCount : 20;
    const Micros longest = extreme_ && OneIn(2) ? kMaxPeriod : Micros(OneIn(2) ? 5ms : 100s);
    Limit limit = {.algorithm = kind_.algorithm,
                   .slots = static_cast<int32_t>(Between(1, OneIn(2) ? 7 : kMaxSlots)),
                   .count = OneIn(8) ? most : Between(1, most),
                   .period = std::chrono::milliseconds(Between(1, longest / 1ms))};
    if (period != Micros::zero()) limit.period = period;
    const int64_t largest_burst = std::min(limit.count * 3, kMaxCount);
    limit.burst = Between(kind_.overdraft ? limit.count : 1, largest_burst);
    limit.queue = OneIn(3) ? 0 : Between(0, largest_burst - 1);
    if (kind_.overdraft)
      limit.burst_window = std::chrono::milliseconds(Between(1, limit.period / 1ms));
    EXPECT_TRUE(Validate(limit).ok());
    return limit;
  }

  int64_t Cost(const Limit& limit) {
    if (OneIn(30)) return kMaxCost;
    return Between(1, OneIn(4) ? Capacity(limit) + 1 : (Capacity(limit) / 8) + 1);
  }

  Micros Gap(const Limit& limit) {
    if (OneIn(2)) return Micros(Between(0, 1));
    return Micros(Between(0, limit.period.count() / (OneIn(10) ? 1 : 12)));
  }

 private:
  Kind kind_;
  std::mt19937_64 random_;
  bool extreme_;
};

using Properties = testing::TestWithParam<Kind>;

void ExpectWaitIsShortest(OneBucket bucket, int64_t cost, Micros wait,
                          bool was_charged_under_another) {
  if (wait == kNever) {
    EXPECT_FALSE(OneBucket(bucket.limit).Call(cost).fits);
    return;
  }
  // In another limit's burst window a call may fit for a while, which the wait does not promise.
  if (!was_charged_under_another) {
    EXPECT_FALSE(OneBucket(bucket).After(wait - 1us).Call(cost).fits);
  }
  EXPECT_TRUE(bucket.After(wait).Call(cost).fits);
}

void ExpectResetIsExact(OneBucket bucket, Micros reset_after) {
  const int64_t full = FullBalance(bucket.limit);
  if (bucket.Look().remaining == full) return;
  EXPECT_LT(OneBucket(bucket).After(reset_after - 1us).Look().remaining, full);
  EXPECT_EQ(bucket.After(reset_after).Look().remaining, full);
}

TEST_P(Properties, AgreesWithThePlainModel) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Traffic traffic(GetParam(), seed);
    OneBucket bucket(traffic.AnyLimit());
    const std::unique_ptr<Model> model = ModelOf(bucket.limit, bucket.now);
    Limit last_admitted = bucket.limit;
    for (int i = 0; i < kCallsPerSeed; ++i) {
      bucket.After(traffic.Gap(bucket.limit));
      if (traffic.OneIn(20)) {
        const int64_t back = GetParam().algorithm == Algorithm::kFixedWindow ? 0 : -3600;
        bucket.now.wall += std::chrono::seconds(traffic.Between(back, 3600));
      }
      if (traffic.OneIn(25)) {
        const Limit next = traffic.AnyLimit(bucket.limit.period);
        if (Drains(next.algorithm)) bucket.limit = next;
        bucket.limit.count = next.count;
      }
      model->MoveTo(bucket.limit, bucket.now);

      const int64_t cost = traffic.Cost(bucket.limit);
      const Outcome outcome = bucket.Call(cost);
      ASSERT_EQ(outcome.fits, model->Call(cost)) << "call " << i;
      ASSERT_EQ(outcome.remaining, model->Remaining()) << "call " << i;
      if (outcome.fits) {
        last_admitted = bucket.limit;
      } else {
        ExpectWaitIsShortest(bucket, cost, outcome.blocked_until,
                             GetParam().overdraft && last_admitted != bucket.limit);
      }
      ExpectResetIsExact(bucket, outcome.reset_after);
    }
  }
}

struct Passed {
  Micros at;
  int64_t cost;
};

// Whether `units`, admitted from `first` to `last`, are within the algorithm's promise.
bool IsWithinBound(const Limit& limit, Passed first, Passed last, __int128_t units) {
  const Micros span = last.at - first.at;
  const __int128_t refill = __int128_t{span.count()} * limit.count;
  switch (limit.algorithm) {
    case Algorithm::kTokenBucket:
      return (units - limit.burst) * limit.period.count() <= refill;
    case Algorithm::kLeakyBucket:
      // `at` is when a call leaves, rounded up to a tick.
      return (units - last.cost) * limit.period.count() < refill + limit.count;
    case Algorithm::kFixedWindow:
      return first.at / limit.period != last.at / limit.period || units <= limit.count;
    case Algorithm::kSlidingLog:
      return span >= limit.period || units <= limit.count;
    default:
      return span * limit.slots > limit.period * (limit.slots - 1) || units <= limit.count;
  }
}

TEST_P(Properties, AdmitsNothingBeyondItsBound) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Traffic traffic(GetParam(), seed);
    OneBucket bucket(traffic.AnyLimit());
    std::vector<Passed> passed;
    for (int i = 0; i < kCallsPerSeed; ++i) {
      const int64_t cost = traffic.Cost(bucket.limit);
      const Outcome outcome = bucket.After(traffic.Gap(bucket.limit)).Call(cost);
      if (!outcome.fits) continue;
      passed.push_back({.at = bucket.now.steady + outcome.delay, .cost = cost});
      __int128_t units = 0;
      for (auto first = passed.rbegin(); first != passed.rend(); ++first) {
        units += first->cost;
        ASSERT_TRUE(IsWithinBound(bucket.limit, *first, passed.back(), units)) << "seed " << seed;
      }
    }
    EXPECT_FALSE(passed.empty()) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Properties,
    testing::Values(Kind{Algorithm::kTokenBucket}, Kind{Algorithm::kTokenBucket, true},
                    Kind{Algorithm::kFixedWindow}, Kind{Algorithm::kSlidingLog},
                    Kind{Algorithm::kSlidingCounter}, Kind{Algorithm::kLeakyBucket}));

}  // namespace
}  // namespace penstock
