#include "tests/store/store_contract.h"

#include <utility>

#include "service/base/clock.h"

namespace penstock {

Transaction StoreContract::Apply(std::vector<Charge> charges) {
  Transaction transaction = {.charges = std::move(charges)};
  store_->Apply(transaction);
  EXPECT_TRUE(transaction.status.ok()) << transaction.status;
  EXPECT_EQ(transaction.outcomes.size(), transaction.charges.size());
  return transaction;
}

int StoreContract::Admitted(int count, const std::vector<Charge>& charges) {
  int admitted = 0;
  for (int i = 0; i < count; ++i) admitted += Apply(charges).admitted ? 1 : 0;
  return admitted;
}

int64_t StoreContract::Remaining(Charge charge) {
  charge.action = Action::kLook;
  return Apply({charge}).outcomes.at(0).remaining;
}

namespace {

using namespace std::chrono_literals;

constexpr std::array kAlgorithms = {Algorithm::kTokenBucket, Algorithm::kFixedWindow,
                                    Algorithm::kSlidingLog,  Algorithm::kSlidingCounter,
                                    Algorithm::kLeakyBucket, Algorithm::kConcurrency};

// Each algorithm has buckets of its own, which admit `count` at once.
Charge Hourly(std::string_view name, int64_t count, Algorithm algorithm = Algorithm::kTokenBucket) {
  return {.bucket = DigestBuilder().Add(name).AddTag(static_cast<char>(algorithm)).Finish(),
          .limit = {.algorithm = algorithm, .count = count, .period = 1h, .queue = count - 1}};
}

Charge With(Charge charge, Action action, int64_t cost = 1) {
  charge.action = action;
  charge.cost = cost;
  return charge;
}

Charge With(Charge charge, Vote vote) {
  charge.vote = vote;
  return charge;
}

TEST_P(StoreContract, AdmitsACallWithNoCharges) { EXPECT_TRUE(Apply({}).admitted); }

TEST_P(StoreContract, AdmitsTheLimitAndRecovers) {
  for (const Algorithm algorithm : kAlgorithms) {
    EXPECT_EQ(Admitted(5, {Hourly("a", 3, algorithm)}), 3);
    EXPECT_EQ(Admitted(1, {Hourly("b", 3, algorithm)}), 1);
  }
  store_->Advance(2h);
  for (const Algorithm algorithm : kAlgorithms) {
    EXPECT_EQ(Admitted(5, {Hourly("a", 3, algorithm)}), 3);
  }
}

TEST_P(StoreContract, DescribesARefusal) {
  Charge pro = Hourly("pro", 600);
  pro.limit = {.count = 600, .period = 1min, .burst = 1200, .burst_window = 10s};
  EXPECT_TRUE(Apply({With(pro, Action::kTakeIfAdmitted, 1200)}).admitted);
  store_->Advance(10s);
  const Transaction refused = Apply({pro});
  EXPECT_EQ(refused.decided_at, ManualClock::kDefaultStart + 10s);
  EXPECT_EQ(refused.outcomes.at(0),
            (Outcome{.fits = false, .remaining = -500, .reset_after = 110s, .blocked_until = 50s}));
}

TEST_P(StoreContract, ChargesAllOrNothing) {
  for (const Algorithm algorithm : kAlgorithms) {
    const Charge wide = Hourly("wide", 10, algorithm);
    EXPECT_EQ(Admitted(6, {wide, Hourly("narrow", 2, algorithm)}), 2);
    EXPECT_EQ(Remaining(wide), 8);
  }
}

TEST_P(StoreContract, ChargesARefusedCallWhereAsked) {
  const Charge address = With(Hourly("address", 4), Action::kTakeIfItFits);
  Charge always = With(Hourly("always", 4, Algorithm::kFixedWindow), Action::kTakeAlways);
  always.limit.runs_into_debt = true;
  EXPECT_EQ(Admitted(6, {Hourly("key", 1), address, always}), 1);
  store_->Advance(1s);
  EXPECT_EQ(Remaining(address), 0);
  EXPECT_EQ(Remaining(always), -2);
}

TEST_P(StoreContract, CountsABucketTwiceIfListedTwice) {
  const Charge twice = Hourly("twice", 3);
  const Transaction first = Apply({twice, twice});
  EXPECT_EQ(first.outcomes.at(0).remaining, 2);
  EXPECT_EQ(first.outcomes.at(1).remaining, 1);
  EXPECT_FALSE(Apply({twice, twice}).admitted);
  EXPECT_EQ(Remaining(twice), 1);
}

TEST_P(StoreContract, LetsAChargeWithNoVoteRefuseNothing) {
  const Charge shadow = With(Hourly("shadow", 1), Vote::kNone);
  EXPECT_EQ(Admitted(3, {shadow, Hourly("enforced", 5)}), 3);
  EXPECT_EQ(Remaining(shadow), 0);
}

TEST_P(StoreContract, RefusesOnlyWhenEveryQuotaIsSpent) {
  EXPECT_EQ(
      Admitted(5, {With(Hourly("small", 1), Vote::kQuota), With(Hourly("large", 3), Vote::kQuota)}),
      3);
}

TEST_P(StoreContract, RefundsAndResets) {
  for (const Algorithm algorithm : kAlgorithms) {
    const Charge charge = Hourly("a", 5, algorithm);
    EXPECT_EQ(Admitted(6, {charge}), 5);
    Apply({With(charge, Action::kRefund)});
    EXPECT_EQ(Admitted(2, {charge}), 1);
    Apply({With(charge, Action::kReset)});
    EXPECT_EQ(Admitted(6, {charge}), 5);
  }
}

TEST_P(StoreContract, KeepsUseWhenTheLimitChanges) {
  for (const Algorithm algorithm : kAlgorithms) {
    EXPECT_EQ(Admitted(3, {Hourly("a", 2, algorithm)}), 2);
    EXPECT_EQ(Admitted(4, {Hourly("a", 5, algorithm)}), 3);
  }
}

TEST_P(StoreContract, HoldsLeasesByName) {
  Charge slot = Hourly("slots", 1, Algorithm::kConcurrency);
  slot.lease = kLeaseRange - 1;
  Charge other = slot;
  other.lease = kLeaseRange - 2;
  const auto fits = [&](const Charge& charge, Action action) {
    return Apply({With(charge, action)}).outcomes.at(0).fits;
  };
  EXPECT_TRUE(fits(slot, Action::kTakeIfAdmitted));
  EXPECT_FALSE(fits(other, Action::kRelease));
  store_->Advance(50min);
  EXPECT_TRUE(fits(slot, Action::kRenew));
  store_->Advance(50min);
  EXPECT_FALSE(fits(other, Action::kTakeIfAdmitted));
  EXPECT_TRUE(fits(slot, Action::kRelease));
  EXPECT_TRUE(fits(other, Action::kTakeIfAdmitted));
}

TEST_P(StoreContract, HoldsTheLargestNumbersExactly) {
  for (const Algorithm algorithm : std::span(kAlgorithms).first(5)) {
    Charge charge = Hourly("huge", kMaxCount, algorithm);
    charge.limit.period = kMaxPeriod - 1ms;
    EXPECT_TRUE(Apply({With(charge, Action::kTakeIfAdmitted, kMaxCount - 2)}).admitted);
    EXPECT_EQ(Admitted(3, {charge}), 2);
  }
}

}  // namespace
}  // namespace penstock
