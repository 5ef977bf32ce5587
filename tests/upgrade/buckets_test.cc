// Release 1's binary wrote the fixtures in v1/, alone (state/) and on Valkey (redis_keys), from the
// same calls under the rule files there:
//
//   40 by the key "Token k" from 192.0.2.1 to GET /Export, and its report of 1,500 tokens
//   40 by the key "paired"
//   2 by the key "reset", which was then reset
//   40 hits on the descriptor user=u, and 40 on the same with a limit of its own

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "service/config/files/rule_files.h"
#include "service/limiter/limiter.h"
#include "service/state/snapshots.h"
#include "service/store/memory/prefetching_store.h"
#include "service/store/redis/redis_store.h"
#include "service/upgrade/bucket_names_v1.h"
#include "tests/store/redis/valkey.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr Micros kJustAfterTheCalls = 1'799'065'762s;
constexpr Call kCall = {.key = "Token k", .ip = "192.0.2.1", .method = "GET", .path = "/Export"};

enum class Where : uint8_t { kStateDir, kValkey, kCluster };

// One run of the new release. Only one at a time may have a state directory.
class Process {
 public:
  Process(EventLoop& loop, const Clock& clock, const std::string& place)
      : loop_(loop), memory_(clock, 1 << 20), fleet_(memory_, clock, 30s) {
    std::unique_ptr<Store> next = std::make_unique<PrefetchingStore>(loop, memory_);
    std::optional<AdoptingStore::SharedStore> shared;
    if (place.starts_with("redis")) {
      auto redis = std::make_unique<RedisStore>(loop, PatientConfig(place), fleet_,
                                                RedisStore::Options{.use_own_clock = true});
      shared.emplace(PatientConfig(place), redis->remote(), fleet_, /*use_own_clock=*/true);
      next = std::move(redis);
    } else {
      directory_ = *StateDir::Open(place);
      EXPECT_TRUE(snapshots_.emplace(*directory_, memory_, clock).Load().ok());
    }
    store_.emplace(loop, std::move(next), waiting_.emplace(memory_, clock), shared);
    const std::vector<std::string> files = {"tests/upgrade/v1/policy.yaml",
                                            "tests/upgrade/v1/descriptors.yaml"};
    limiter_.emplace(*store_, clock, nullptr, Config{.rules = *LoadRules(files)},
                     Limiter::Options{.may_adopt = [this](const Limit& limit) {
                       return store_->MayAdopt(limit);
                     }});
  }

  ~Process() { EXPECT_TRUE(!snapshots_ || snapshots_->SaveAtExit().ok()); }

  // Each of these returns what remains of each limit.
  std::vector<int64_t> Ask(const Call& call, Purpose purpose = Purpose::kInspect) {
    ChargesBatch& batch = limiter_->NewBatch();
    const PolicyRequest request = {.call = call, .purpose = purpose, .grant_name = 1};
    EXPECT_TRUE(limiter_->matcher().Match(DomainNamed("api"), request, batch.Add()).ok());
    return Decide(batch);
  }

  std::vector<int64_t> Ask(std::span<const DescriptorRequest> descriptors) {
    ChargesBatch& batch = limiter_->NewBatch();
    EXPECT_TRUE(limiter_->matcher().Match(DomainNamed("edge"), descriptors, kNever, batch).ok());
    return Decide(batch);
  }

  std::vector<int64_t> Release(std::string_view lease_id) {
    ChargesBatch& batch = limiter_->NewBatch();
    limiter_->matcher().Match(ParseLeaseId(lease_id).value(), Purpose::kRelease, batch.Add());
    return Decide(batch);
  }

  bool MayAdopt(const Limit& limit) const { return store_->MayAdopt(limit); }

 private:
  const Domain& DomainNamed(std::string_view name) { return *limiter_->config().rules->Find(name); }

  std::vector<int64_t> Decide(ChargesBatch& batch) {
    std::optional<std::vector<int64_t>> remaining;
    limiter_->Decide(batch, [&](const absl::Status& status, std::span<const Decision> decisions) {
      ASSERT_TRUE(status.ok()) << status;
      remaining.emplace();
      for (const Outcome& outcome : decisions[0].result.outcomes)
        remaining->push_back(outcome.remaining);
    });
    RunUntil(loop_, [&] { return remaining.has_value(); });
    return *remaining;
  }

  EventLoop& loop_;
  MemoryStore memory_;
  Fleet fleet_;
  std::unique_ptr<StateDir> directory_;
  std::optional<Snapshots> snapshots_;
  std::optional<WaitingBuckets> waiting_;
  std::optional<AdoptingStore> store_;
  std::optional<Limiter> limiter_;
};

class Upgrade : public testing::TestWithParam<Where> {
 protected:
  Upgrade() {
    if (GetParam() == Where::kStateDir) {
      place_ = testing::TempDir() + "/state";
      std::filesystem::remove_all(place_);
      std::filesystem::create_directory(place_);
      for (const auto& file : std::filesystem::directory_iterator("tests/upgrade/v1/state")) {
        std::ofstream(place_ / file.path().filename()) << std::ifstream(file.path()).rdbuf();
      }
    } else if (GetParam() == Where::kValkey) {
      const Valkey& valkey = EmptyValkey();
      place_ = valkey.url();
      LoadKeys({&valkey});
    } else {
      ValkeyCluster& cluster = EmptyCluster();
      place_ = cluster.url();
      LoadKeys({&cluster.node(0), &cluster.node(1), &cluster.node(2)});
    }
  }

  // On a cluster, each key gets the hash tag of its lane, and only its own node takes it.
  void LoadKeys(const std::vector<const Valkey*>& nodes) const {
    const Keyspace keyspace(PatientConfig(place_));
    std::ifstream keys("tests/upgrade/v1/redis_keys");
    for (std::string line; std::getline(keys, line);) {
      std::vector<std::string> command = absl::StrSplit(line, ' ');
      constexpr size_t kPrefixSize = std::string_view("penstock:1:").size();
      const Digest id = Digest::FromHex(command[1].substr(kPrefixSize, 32)).value_or(Digest());
      command[1].insert(kPrefixSize, keyspace.prefix(keyspace.LaneOf(id)).substr(kPrefixSize));
      for (std::string& hex : std::span(command).subspan(2)) {
        ASSERT_TRUE(absl::HexStringToBytes(std::string(hex), &hex));
      }
      for (const Valkey* node : nodes) node->Run(command);
    }
  }

  Process& Start() {
    process_.reset();
    return process_.emplace(loop_, clock_, place_);
  }

  ManualClock clock_{kJustAfterTheCalls};
  EventLoop loop_;
  std::string place_;
  std::optional<Process> process_;
};

// In order: the plan's hour and month, window, log, counter, leaky, slots, tokens.
TEST_P(Upgrade, KeepsTheUseOfEveryAlgorithmAndAdoptsItOnce) {
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(Start().Ask(kCall), ElementsAre(10, 960, 60, 60, 60, 60, 60, -500));
  }
  process_->Ask(kCall, Purpose::kReset);
  EXPECT_THAT(Start().Ask(kCall), ElementsAre(50, 1000, 100, 100, 100, 100, 100, 1000));
}

TEST_P(Upgrade, KeepsUseThatIsFirstAskedForAfterAnotherRestart) {
  Start();
  EXPECT_EQ(Start().Ask(kCall).at(1), 960);
}

TEST_P(Upgrade, GivesALongTokenBucketsUseToOneWindowOnly) {
  EXPECT_EQ(Start().Ask(kCall).at(7), -500);
  clock_.Advance(12h);
  EXPECT_EQ(Start().Ask(kCall).at(7), 1000);
}

TEST_P(Upgrade, KeepsLimitsOfOnePeriodAndWhatWasReset) {
  const std::vector<int64_t> paired = Start().Ask({.key = "paired"});
  EXPECT_THAT(std::span(paired).first(2), ElementsAre(20, 5));
  EXPECT_EQ(process_->Ask({.key = "reset"}).at(1), 1000);
}

TEST_P(Upgrade, KeepsDescriptors) {
  const Attribute user = {"user", "u"};
  const Limit yearly = {.algorithm = Algorithm::kFixedWindow, .count = 100, .period = 24h * 365};
  const std::vector<DescriptorRequest> hits = {{.entries = {&user, 1}},
                                               {.entries = {&user, 1}, .limit = yearly}};
  EXPECT_THAT(Start().Ask(hits), ElementsAre(59, 59));
}

TEST_P(Upgrade, ReleasesAnOldLease) {
  EXPECT_THAT(Start().Release(GetParam() == Where::kStateDir
                                  ? "AaG9dF4fTgEAvxciJcidSOeRrUVpsLNHSVv5qZKL0CGp"
                                  : "AZ9USNEW1wQAvxciJcidSOeRrUVpsLNHSVv5qZKL0CGp"),
              ElementsAre(61));
}

TEST_P(Upgrade, StopsLookingOnceNothingCanBeLeft) {
  const Limit hourly = {.count = 50, .period = 1h};
  Start().Ask(kCall);
  EXPECT_TRUE(process_->MayAdopt(hourly));
  clock_.Advance(48h);
  RunUntil(loop_, [&] { return !process_->MayAdopt(hourly); });
}

INSTANTIATE_TEST_SUITE_P(, Upgrade,
                         testing::Values(Where::kStateDir, Where::kValkey, Where::kCluster));

}  // namespace
}  // namespace penstock
