#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>

#include "service/algorithms/bucket_name.h"
#include "service/base/clock.h"
#include "service/store/memory/memory_store.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kMaxBytes = 2 << 20;

// So many callers of one rule, each with a bucket.
struct Callers {
  uint16_t tag = 0;
  int64_t count = 0;
  Limit limit = {.algorithm = Algorithm::kFixedWindow, .count = 1000, .period = 24h};
  int64_t cost = 1;
  bool named = false;
  uint64_t first = 0;

  Charge ChargeOf(uint64_t caller) const {
    const Digest digest = DigestBuilder().Add(first + caller).Add(uint64_t{tag}).Finish();
    return {.bucket = BucketName(tag, digest, limit), .limit = limit, .cost = cost, .named = named};
  }
};

// The parameter is the algorithm of the flooded rule.
class EvictionTest : public testing::TestWithParam<Algorithm> {
 protected:
  // Returns how many of its buckets fill the store, about.
  static int64_t Room() {
    return kMaxBytes / (Drains(GetParam()) || GetParam() == Algorithm::kFixedWindow ? 52 : 180);
  }

  // Its callers have each spent their limit, and so are worth more than most others.
  static Callers Flood(uint16_t tag = 1) {
    return {.tag = tag,
            .count = 3 * Room(),
            .limit = {.algorithm = GetParam(), .count = 1, .period = 48h}};
  }

  const Outcome& Apply(const Charge& charge) {
    transaction_.charges.assign(1, charge);
    store_.Apply(transaction_, [] {});
    return transaction_.outcomes[0];
  }

  void Call(const Callers& callers) {
    for (int64_t i = 0; i < callers.count; ++i) Apply(callers.ChargeOf(i));
  }

  int64_t Remembered(const Callers& callers) {
    int64_t remembered = 0;
    for (int64_t i = 0; i < callers.count; ++i) {
      Charge look = callers.ChargeOf(i);
      look.action = Action::kLook;
      remembered += Apply(look).remaining < FullBalance(callers.limit) ? 1 : 0;
    }
    return remembered;
  }

  ManualClock clock_;
  MemoryStore store_{clock_, kMaxBytes};
  Transaction transaction_;
};

TEST_P(EvictionTest, AFloodCostsSmallerRulesNothing) {
  const Callers quotas = {.tag = 2, .count = Room() / 3};
  const Callers rare = {.tag = 3, .count = 10};
  Call(quotas);
  Call(rare);
  Call(Flood());
  EXPECT_GT(store_.stats().evictions, Room());
  EXPECT_EQ(Remembered(quotas), quotas.count);
  EXPECT_EQ(Remembered(rare), rare.count);
}

TEST_P(EvictionTest, TheLargestRuleGivesWayUntilTheyAreOfOneSize) {
  Callers earlier = Flood(2);
  earlier.count = Room();
  Call(earlier);
  Call(Flood());
  EXPECT_NEAR(Remembered(earlier), Remembered(Flood()), static_cast<double>(Room()) / 5);
}

TEST_P(EvictionTest, NamedCallersGoAfterEveryAnonymousOne) {
  Callers named = Flood();
  named.limit.count = 1000;
  named.count = Room() * 3 / 4;
  named.first = Flood().count;
  named.named = true;
  Call(named);
  // A release or a refund does not say who is named.
  named.named = false;
  EXPECT_EQ(Remembered(named), named.count);
  Call(Flood());
  EXPECT_EQ(Remembered(named), named.count);
}

TEST_P(EvictionTest, ALockOutOutlastsAFloodOnItsOwnRuleAndALookUnderALargerLimit) {
  Callers flood = Flood();
  flood.limit.count = 5;
  Callers locked_out = flood;
  locked_out.count = 100;
  locked_out.first = flood.count;
  for (int i = 0; i < 5; ++i) Call(locked_out);
  locked_out.limit.count = 1000;
  EXPECT_EQ(Remembered(locked_out), 100);
  clock_.Advance(1min);
  Call(flood);
  EXPECT_EQ(Remembered(locked_out), 100);
}

TEST_P(EvictionTest, ForgetsGraduallyAndStaysFull) {
  const Callers flood = Flood();
  const auto shard_room = Room() / static_cast<int64_t>(store_.shard_count());
  MemoryStore::Stats before;
  for (int64_t i = 0; i < flood.count; ++i) {
    Apply(flood.ChargeOf(i));
    const MemoryStore::Stats after = store_.stats();
    ASSERT_LE(after.evictions - before.evictions, shard_room / 2);
    ASSERT_LE(after.bytes, kMaxBytes);
    ASSERT_GT(after.buckets, std::min(i, Room() * 4 / 5));
    before = after;
  }
}

TEST_P(EvictionTest, BucketsThatAwaitAdoptionGoLastUnlessTheyAreTheFlood) {
  Callers waiting = Flood(kFirstUpgradeTag);
  waiting.count = Room() * 2 / 5;
  Call(waiting);
  for (uint16_t tag = 1; tag <= 4; ++tag) {
    Callers flood = Flood(tag);
    flood.count /= 4;
    Call(flood);
  }
  EXPECT_EQ(Remembered(waiting), waiting.count);

  const Callers quotas = {.tag = 5, .count = Room() / 20};
  Call(quotas);
  Call(Flood(kFirstUpgradeTag + 1));
  EXPECT_EQ(Remembered(quotas), quotas.count);
}

INSTANTIATE_TEST_SUITE_P(Algorithms, EvictionTest,
                         testing::Values(Algorithm::kTokenBucket, Algorithm::kFixedWindow,
                                         Algorithm::kSlidingLog, Algorithm::kConcurrency));

using WindowEvictionTest = EvictionTest;

TEST_F(WindowEvictionTest, OfEqualSharesTheGreaterUseStays) {
  const Callers regulars = {.tag = 1, .count = 1000, .cost = 5, .first = 1'000'000};
  Call(regulars);
  Call({.tag = 1, .count = 100'000});
  EXPECT_EQ(Remembered(regulars), regulars.count);
}

TEST_F(WindowEvictionTest, AFloodOfWindowsMakesRoomWhereLogsHoldMostOfTheMemory) {
  const Limit log = {.algorithm = Algorithm::kSlidingLog, .count = 5, .period = 1h};
  const Callers logs = {.tag = 2, .count = 9000, .limit = log, .named = true};
  const Callers flood = {.tag = 1};
  for (int64_t i = 0; i < 10 * logs.count; ++i) {
    Apply(flood.ChargeOf(i));
    if (i % 10 == 0) Apply(logs.ChargeOf(i / 10));
    ASSERT_LE(store_.stats().bytes, kMaxBytes);
  }
  EXPECT_EQ(Remembered(logs), logs.count);
}

TEST_F(WindowEvictionTest, ManySmallRulesAndATableOfNamedCallersStillMakeRoom) {
  for (uint16_t tag = 0; tag < 60'000; ++tag) Call({.tag = tag, .count = 1, .named = true});
  EXPECT_LE(store_.stats().bytes, kMaxBytes);
  EXPECT_GT(store_.stats().buckets, kMaxBytes / 65);
}

}  // namespace
}  // namespace penstock
