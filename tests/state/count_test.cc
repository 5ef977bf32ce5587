// Only time lowers what a bucket has used: random calls, looks, reloads, changes of plan and
// restarts, against a plain model.

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "service/config/yaml/rule_file.h"
#include "service/limiter/limiter.h"
#include "service/rules/limit_syntax.h"
#include "service/state/snapshots.h"
#include "tests/algorithms/models.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::string_view, 2> kKeys = {"a", "b"};
constexpr size_t kPlans = 3;

struct Process {
  Process(const std::string& path, const Clock& clock, const Config& config)
      : directory(*StateDir::Open(path)),
        memory(clock, 1 << 20),
        snapshots(*directory, memory, clock),
        limiter(memory, clock, nullptr, config, {}) {
    EXPECT_TRUE(snapshots.Load().ok());
  }

  std::unique_ptr<StateDir> directory;
  MemoryStore memory;
  Snapshots snapshots;
  Limiter limiter;
};

class CountTest : public testing::TestWithParam<int> {
 protected:
  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  // No two of them share algorithm and period.
  std::vector<Limit> RandomLimits() {
    std::vector<Limit> limits;
    while (limits.empty()) {
      for (const Algorithm algorithm : {Algorithm::kTokenBucket, Algorithm::kFixedWindow,
                                        Algorithm::kSlidingLog, Algorithm::kSlidingCounter}) {
        for (const Micros period : {Micros(1min), Micros(1h)}) {
          const int64_t count = Between(1, period == 1h ? 300 : 30);
          if (Between(0, 3) > 0) continue;
          limits.push_back(
              {.algorithm = algorithm, .count = count, .period = period, .burst = count});
        }
      }
    }
    std::ranges::shuffle(limits, random_);
    return limits;
  }

  void Compile() {
    std::string text =
        "domain: d\ndefault_plan: p0\nrules: [{name: r, per: [workspace], limit: plan}]\nplans:\n";
    for (size_t i = 0; i < kPlans; ++i) {
      absl::StrAppend(&text, "  p", i, ":\n");
      for (const Limit& limit : plans_.at(i)) {
        absl::StrAppend(&text, "    - {limit: ", FormatRate(limit),
                        ", algorithm: ", AlgorithmName(limit.algorithm), "}\n");
      }
    }
    absl::StrAppend(&text, "keys:\n");
    for (size_t i = 0; i < kKeys.size(); ++i) {
      absl::StrAppend(&text, "  ", kKeys.at(i), ": {workspace: w, plan: p", plan_of_.at(i), "}\n");
    }
    config_.rules = CompileRules(std::array{RuleFile{.path = "policy.yaml", .text = text}}).value();
    if (process_) process_->limiter.SetConfig(config_);
  }

  void Restart() {
    EXPECT_TRUE(
        (Between(0, 1) == 0 ? process_->snapshots.Save() : process_->snapshots.SaveAtExit()).ok());
    process_.reset();
    clock_.Advance(Micros(Between(0, 5'000'000)));
    process_.emplace(path_, clock_, config_);
  }

  void AskAndCompare(size_t key, Purpose purpose) {
    const std::vector<Limit>& limits = plans_.at(plan_of_.at(key));
    const int64_t cost = Between(1, 4);
    bool fits = true;
    std::vector<Model*> models;
    for (const Limit& limit : limits) {
      std::unique_ptr<Model>& model = models_[{limit.algorithm, limit.period}];
      if (model == nullptr) model = ModelOf(limit, clock_.Now());
      model->MoveTo(limit, clock_.Now());
      fits &= model->Remaining() >= cost;
      models.push_back(model.get());
    }
    for (Model* model : models) {
      if (fits && purpose == Purpose::kCall) model->Call(cost);
    }

    ChargesBatch& batch = process_->limiter.NewBatch();
    const PolicyRequest request = {
        .call = {.key = kKeys.at(key)}, .purpose = purpose, .cost = static_cast<uint64_t>(cost)};
    ASSERT_TRUE(
        process_->limiter.matcher().Match(*config_.rules->Find("d"), request, batch.Add()).ok());
    process_->limiter.Decide(batch, [&](const absl::Status&, std::span<const Decision> decisions) {
      EXPECT_EQ(decisions[0].admitted(), fits);
      for (size_t i = 0; i < limits.size(); ++i) {
        EXPECT_EQ(decisions[0].outcome(i).remaining, models[i]->Remaining())
            << DescribeLimit(limits[i]);
      }
    });
    ++(fits ? fitting_ : refused_);
  }

  std::mt19937_64 random_{static_cast<uint64_t>(GetParam())};
  const std::string path_ = absl::StrCat(testing::TempDir(), "/count-", GetParam());
  ManualClock clock_;
  std::array<std::vector<Limit>, kPlans> plans_;
  std::array<size_t, kKeys.size()> plan_of_{};
  Config config_;
  std::optional<Process> process_;
  std::map<std::pair<Algorithm, Micros>, std::unique_ptr<Model>> models_;
  int fitting_ = 0;
  int refused_ = 0;
};

TEST_P(CountTest, OnlyTimeLowersUse) {
  for (std::vector<Limit>& plan : plans_) plan = RandomLimits();
  Compile();
  process_.emplace(path_, clock_, config_);
  for (int step = 0; step < 600 && !HasFailure(); ++step) {
    SCOPED_TRACE(absl::StrCat("step ", step));
    const int64_t choice = Between(0, 99);
    if (choice < 4) {
      plans_.at(Between(0, kPlans - 1)) = RandomLimits();
      Compile();
    } else if (choice < 10) {
      plan_of_.at(Between(0, 1)) = Between(0, kPlans - 1);
      Compile();
    } else if (choice < 11) {
      Restart();
    } else {
      AskAndCompare(Between(0, 1), choice < 35 ? Purpose::kPeek : Purpose::kCall);
    }
    clock_.Advance(Micros(Between(0, Between(0, 30) == 0 ? 300'000'000 : 1'000'000)));
  }
  EXPECT_GT(fitting_, 0);
  EXPECT_GT(refused_, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, CountTest, testing::Range(0, 30));

// Returns how many of `calls` pass.
int Passes(Limiter& limiter, const std::string& limits, int calls) {
  const RuleFile file = {.path = "policy.yaml",
                         .text = "domain: d\nrules: [{name: r, per: [], limit: " + limits + "}]"};
  limiter.SetConfig({.rules = CompileRules({&file, 1}).value()});
  int passed = 0;
  for (int i = 0; i < calls; ++i) {
    ChargesBatch& batch = limiter.NewBatch();
    EXPECT_TRUE(limiter.matcher().Match(*limiter.config().rules->Find("d"), {}, batch.Add()).ok());
    limiter.Decide(batch, [&](const absl::Status&, std::span<const Decision> decisions) {
      passed += decisions[0].admitted() ? 1 : 0;
    });
  }
  return passed;
}

TEST(Group, ALimitThatIsAddedStartsFromTheHighestUse) {
  const ManualClock clock;
  MemoryStore memory(clock, 1 << 20);
  Limiter limiter(memory, clock, nullptr, {}, {});
  EXPECT_EQ(Passes(limiter, "{limit: 10/hour, burst: 100}", 40), 40);
  // The new one is the larger by rate, and so has a bucket that nothing has charged.
  EXPECT_EQ(Passes(limiter, "[{limit: 10/hour, burst: 100}, {limit: 50/hour}]", 100), 10);
  EXPECT_EQ(Passes(limiter, "{limit: 10/hour, burst: 100}", 100), 50);
}

}  // namespace
}  // namespace penstock
