// Calls that wait for the store, and the lease ids of the first release.

#include "service/limiter/limiter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/config/yaml/rule_file.h"
#include "service/limiter/grant.h"
#include "service/rules/match/rule_set.h"
#include "service/store/memory/memory_store.h"
#include "service/store/store.h"

namespace penstock {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Config ConfigOf(const std::string& rule) {
  const std::vector<RuleFile> files = {{.path = "r.yaml", .text = "domain: api\nrules: " + rule}};
  return {.rules = CompileRules(files).value()};
}

// Settles each transaction at once, and answers when the test says so.
class SlowStore final : public Store {
 public:
  void Apply(Transaction& transaction, Done done) override {
    memory_.Apply(transaction, [] {});
    waiting_.emplace_back(&transaction, std::move(done));
  }

  void Answer(size_t index, const absl::Status& status = absl::OkStatus()) {
    waiting_[index].first->status = status;
    std::move(waiting_[index].second)();
  }

  ManualClock clock;

 private:
  MemoryStore memory_{clock, 1 << 20};
  std::vector<std::pair<Transaction*, Done>> waiting_;
};

class LimiterTest : public testing::Test {
 protected:
  // Asks for `count` calls in one batch, and notes its answer as one line.
  void Ask(int count) {
    ChargesBatch& batch = limiter_.NewBatch();
    const Domain& domain = limiter_.config().rules->domains().front();
    for (int i = 0; i < count; ++i) {
      ASSERT_TRUE(limiter_.matcher().Match(domain, {.call = {.key = "k"}}, batch.Add()).ok());
    }
    limiter_.Decide(batch, [this](const absl::Status& status, std::span<const Decision> decisions) {
      std::string& line = answers_.emplace_back(status.message());
      for (const Decision& each : decisions)
        line += (each.admitted() ? "+" : "-") + each.rule(0).name;
    });
  }

  SlowStore store_;
  Limiter limiter_{
      store_, store_.clock, nullptr, ConfigOf("[{name: old, per: [key], limit: 2/hour}]"), {}};
  std::vector<std::string> answers_;
};

TEST_F(LimiterTest, AnswersABatchInOrderOnceTheStoreHasAnsweredAllOfIt) {
  Ask(3);
  Ask(1);
  store_.Answer(2);
  store_.Answer(0);
  EXPECT_THAT(answers_, IsEmpty());
  store_.Answer(3);
  store_.Answer(1);
  EXPECT_THAT(answers_, ElementsAre("-old", "+old+old-old"));
}

TEST_F(LimiterTest, GivesTheStoresErrorInPlaceOfAnyDecision) {
  Ask(2);
  store_.Answer(0, absl::UnavailableError("down"));
  store_.Answer(1);
  Ask(1);
  store_.Answer(2);
  EXPECT_THAT(answers_, ElementsAre("down", "-old"));
}

TEST_F(LimiterTest, KeepsReplacedRulesOnlyWhileACallNeedsThem) {
  const std::weak_ptr<const RuleSet> old_rules = limiter_.config().rules;
  Ask(1);
  Ask(1);
  store_.Answer(0);
  limiter_.SetConfig(ConfigOf("[{name: new, per: [key], limit: 2/hour}]"));
  Ask(1);
  EXPECT_FALSE(old_rules.expired());
  store_.Answer(1);
  EXPECT_TRUE(old_rules.expired());
  store_.Answer(2);
  EXPECT_THAT(answers_, ElementsAre("+old", "+old", "+new"));
}

TEST_F(LimiterTest, ALeaseIdOfTheFirstReleaseNamesTheBucketThatItsCallerHasNow) {
  // Commit c90ea94 gave this id to the key "k" under this rule.
  constexpr std::string_view kReleasedId = "AVOI-0YPDAMAvxciJcidSOfXnqdMRNFWM0aHuc2Oe8Zh";
  limiter_.SetConfig(ConfigOf("[{name: slots, per: [key], concurrent: 1}]"));
  const Grant grant = ParseLeaseId(kReleasedId).value();
  Charges call;
  ASSERT_TRUE(limiter_.matcher()
                  .Match(limiter_.config().rules->domains().front(),
                         {.call = {.key = "k"}, .grant_name = grant.name}, call)
                  .ok());
  EXPECT_EQ(LeaseId(call.grant), kReleasedId);

  Charges release;
  limiter_.matcher().Match(grant, Purpose::kRelease, release);
  ASSERT_EQ(release.list.size(), 1);
  EXPECT_EQ(release.list[0].bucket, call.list[0].bucket);
  EXPECT_EQ(release.list[0].lease, call.list[0].lease);
}

}  // namespace
}  // namespace penstock
