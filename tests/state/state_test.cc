#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "service/algorithms/bucket_name.h"
#include "service/state/bucket_file.h"
#include "service/state/snapshots.h"
#include "service/upgrade/bucket_file_v1.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

std::string ReadFile(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

void WriteFile(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

Charge TenAnHour(Algorithm algorithm = Algorithm::kTokenBucket, std::string_view key = "key") {
  return {.bucket = DigestBuilder().Add(key).AddTag(static_cast<char>(algorithm)).Finish(),
          .limit = {.algorithm = algorithm, .count = 10, .period = 1h, .queue = 9},
          .lease = 7};
}

Charge Numbered(int number, uint16_t tag = 1) {
  Charge charge = TenAnHour(Algorithm::kFixedWindow, std::to_string(number));
  charge.bucket = WithTag(charge.bucket, tag);
  return charge;
}

// While it lives, no file can grow past `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit = {.rlim_cur = bytes, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

Charge Overdraft() {
  return {.bucket = Digest::Of("overdraft"),
          .limit = {.count = 5, .period = 1h, .burst = 10, .burst_window = 10min}};
}

std::vector<Charge> OneOfEachKind() {
  std::vector<Charge> charges = {Overdraft()};
  for (int i = 0; i <= static_cast<int>(Algorithm::kConcurrency); ++i) {
    charges.push_back(TenAnHour(static_cast<Algorithm>(i)));
  }
  return charges;
}

// One run of the server. Its steady clock has an origin of its own.
struct Process {
  Process(const std::string& path, Micros since_start, Micros steady_skew = 0s,
          size_t max_bytes = 1 << 20)
      : clock(ManualClock::kDefaultStart + since_start + steady_skew),
        store(clock, max_bytes),
        directory(*StateDir::Open(path)) {
    clock.StepWall(-steady_skew);
    loaded = snapshots.Load();
  }

  Outcome Do(Charge charge, Action action) {
    charge.action = action;
    Transaction transaction = {.charges = {charge}};
    store.Apply(transaction, [] {});
    return transaction.outcomes[0];
  }

  int Calls(int count, const Charge& charge) {
    int passed = 0;
    for (int i = 0; i < count; ++i) passed += Do(charge, Action::kTakeIfAdmitted).fits ? 1 : 0;
    return passed;
  }

  // Uses one unit of each of the numbered buckets from `first`.
  void UseEach(int count, int first = 0) {
    for (int i = first; i < first + count; ++i) Do(Numbered(i), Action::kTakeAlways);
  }

  // Counts the numbered buckets that have `used` units.
  int CountUsed(int count, int64_t used) {
    int found = 0;
    for (int i = 0; i < count; ++i) {
      found += Do(Numbered(i), Action::kLook).remaining == 10 - used ? 1 : 0;
    }
    return found;
  }

  ManualClock clock;
  MemoryStore store;
  std::unique_ptr<StateDir> directory;
  Snapshots snapshots{*directory, store, clock};
  absl::Status loaded;
};

class StateTest : public testing::Test {
 protected:
  // Spends seven of every kind, exits cleanly, and gives the file's path.
  std::string SaveSevenOfEach() {
    Process process(path_, 0s);
    for (const Charge& charge : OneOfEachKind()) EXPECT_EQ(process.Calls(7, charge), 7);
    EXPECT_TRUE(process.snapshots.SaveAtExit().ok());
    return process.directory->PathOf(process.directory->List().at(0));
  }

  const std::string path_ =
      testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(StateTest, ACleanRestartLosesNothing) {
  SaveSevenOfEach();
  Process next(path_, 1s, /*steady_skew=*/-1000h);
  for (const Charge& charge : OneOfEachKind()) EXPECT_EQ(next.Calls(10, charge), 3);
}

TEST_F(StateTest, OpensTheStoredSampleOfVersion1) {
  std::filesystem::create_directory(path_);
  WriteFile(path_ + "/buckets-000000000001.all", ReadFile("tests/state/samples/version-1.all"));
  Process process(path_, 1s);
  for (Charge charge : OneOfEachKind()) {
    charge.bucket = WaitingName(charge.bucket, charge.limit.algorithm, charge.limit.period);
    EXPECT_EQ(process.Calls(10, charge), 3);
  }
}

TEST_F(StateTest, OpensTheStoredSampleOfVersion2) {
  std::filesystem::create_directory(path_);
  WriteFile(path_ + "/buckets-000000000001.all", ReadFile("tests/state/samples/version-2.all"));
  Process process(path_, 1s);
  for (const Charge& charge : OneOfEachKind()) EXPECT_EQ(process.Calls(10, charge), 3);
}

TEST_F(StateTest, TimeWhileDownRefills) {
  SaveSevenOfEach();
  Process next(path_, 30min, /*steady_skew=*/5h);
  EXPECT_EQ(next.Calls(10, TenAnHour()), 8);
  EXPECT_EQ(next.Do(TenAnHour(Algorithm::kSlidingLog), Action::kLook).reset_after, 30min);
  EXPECT_EQ(next.Do(TenAnHour(Algorithm::kConcurrency), Action::kLook).reset_after, 30min);
}

TEST_F(StateTest, AClockSetBackWhileDownFreezesNothing) {
  SaveSevenOfEach();
  Process next(path_, -100h);
  EXPECT_EQ(next.Do(TenAnHour(), Action::kLook).reset_after, 42min);
}

TEST_F(StateTest, ACrashKeepsWhatWasSavedIncludingResets) {
  const Charge reset = TenAnHour(Algorithm::kTokenBucket, "reset");
  {
    Process process(path_, 0s);
    process.Calls(2, TenAnHour());
    process.Calls(10, reset);
    EXPECT_TRUE(process.snapshots.Save().ok());
    process.Calls(2, TenAnHour());
    process.Do(reset, Action::kReset);
    EXPECT_TRUE(process.snapshots.Save().ok());
    EXPECT_TRUE(process.snapshots.Save().ok());
    EXPECT_THAT(process.directory->List(), ElementsAre(EndsWith(".all"), EndsWith(".changes")));
    process.Calls(2, TenAnHour());
    WriteFile(path_ + "/buckets-000000000003.changes.unfinished", "cut sho");
  }
  Process next(path_, 0s);
  EXPECT_EQ(next.Calls(10, TenAnHour()), 6);
  EXPECT_EQ(next.Calls(10, reset), 10);
  EXPECT_EQ(next.directory->List().size(), 2);
}

TEST_F(StateTest, ChangesDoNotPileUp) {
  Process process(path_, 0s);
  for (int i = 0; i < 10; ++i) {
    process.Calls(1, TenAnHour());
    EXPECT_TRUE(process.snapshots.Save().ok());
    EXPECT_LE(process.directory->List().size(), 4);
  }
}

TEST_F(StateTest, EveryCutAndEveryDamagedByteIsNoticedAndCostsOneBlock) {
  constexpr int kBuckets = 100;
  constexpr int kMostInABlock = 36;
  Process process(path_, 0s);
  process.UseEach(kBuckets);
  ASSERT_TRUE(process.snapshots.SaveAtExit().ok());
  const std::string whole = ReadFile(process.directory->PathOf(process.directory->List().at(0)));
  int buckets = 0;
  const auto is_damaged = [&](const std::string& bytes) {
    std::istringstream input(bytes);
    buckets = 0;
    return ReadBucketFile(input, [&](const Digest&, Bucket&& bucket,
                                     Priority) { buckets += bucket.amount == 1 ? 1 : kBuckets; })
        .has_bad_blocks;
  };
  EXPECT_FALSE(is_damaged(whole));
  EXPECT_TRUE(is_damaged(whole + "x"));
  EXPECT_EQ(buckets, kBuckets);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << (i % 8)));
    for (const std::string& damaged : {flipped, std::string(whole).erase(i, 1)}) {
      ASSERT_TRUE(is_damaged(damaged)) << i;
      ASSERT_GE(buckets, kBuckets - kMostInABlock) << i;
      ASSERT_LE(buckets, kBuckets) << i;
      std::istringstream input(damaged);
      ASSERT_EQ(ReadBucketFileHead(input).value().saved_at.wall, ManualClock::kDefaultStart) << i;
    }
    ASSERT_TRUE(is_damaged(whole.substr(0, i))) << i;
  }
}

TEST_F(StateTest, ADamagedFileServesUntilItIsReplacedAndACopyStays) {
  const std::string changes = path_ + "/buckets-000000000002.changes";
  {
    Process process(path_, 0s);
    for (int round = 0; round < 2; ++round) {
      process.UseEach(1000);
      EXPECT_TRUE(process.snapshots.Save().ok());
    }
  }
  std::string damaged = ReadFile(changes);
  damaged[damaged.size() / 2] ^= 1;
  WriteFile(changes, damaged);
  for (int start = 0; start < 2; ++start) {
    EXPECT_EQ(Process(path_, 0s).directory->damaged_files(), 1);
  }
  EXPECT_TRUE(Process(path_, 0s).snapshots.Save().ok());
  Process last(path_, 0s);
  EXPECT_THAT(last.directory->List(), ElementsAre(EndsWith(".changes.damaged"), EndsWith(".all")));
  EXPECT_EQ(ReadFile(changes + ".damaged"), damaged);
  EXPECT_GT(last.CountUsed(1000, 2), 960);
  EXPECT_EQ(last.CountUsed(1000, 2) + last.CountUsed(1000, 1), 1000);
}

TEST_F(StateTest, ACopyOfAnEarlierDamagedFileIsNotOverwritten) {
  for (const std::string suffix : {".damaged", ".damaged-2"}) {
    std::filesystem::create_directory(path_);
    const std::string file = path_ + "/buckets-000000000001.all";
    WriteFile(file, suffix);
    EXPECT_TRUE(Process(path_, 0s).loaded.ok());
    std::filesystem::remove(file);
    EXPECT_EQ(ReadFile(file + suffix), suffix);
  }
}

struct Metrics final : MetricSink, std::map<std::string, double> {
  explicit Metrics(const Snapshots& snapshots) { snapshots.Collect(*this); }
  void Counter(std::string_view name, std::string_view /*help*/, Labels /*labels*/,
               double value) override {
    (*this)[std::string(name)] = value;
  }
  void Gauge(std::string_view name, std::string_view help, Labels labels, double value) override {
    Counter(name, help, labels, value);
  }
};

TEST_F(StateTest, NoValueInABucketSpoilsItsFile) {
  {
    Process process(path_, 0s);
    const Micros soon = process.clock.Now().steady + 1h;
    Bucket extreme = {.algorithm = Algorithm::kConcurrency, .full_at = Micros::max()};
    extreme.written_at = Micros::min();
    extreme.marks.PushBack({.at = Micros::max()});
    process.store.Put(TenAnHour(Algorithm::kConcurrency).bucket, extreme);
    process.store.Put(Digest::Of("a"), {.algorithm = Algorithm::kSlidingLog, .full_at = soon});
    process.store.Put(Digest::Of("b"),
                      {.algorithm = Algorithm::kFixedWindow, .full_at = soon, .amount = -1});
    process.UseEach(100);
    EXPECT_TRUE(process.snapshots.SaveAtExit().ok());
  }
  Process next(path_, 0s);
  EXPECT_EQ(next.CountUsed(100, 1), 100);
  EXPECT_EQ(next.Do(TenAnHour(Algorithm::kConcurrency), Action::kLook).reset_after, kMaxRefill);
  EXPECT_EQ(next.directory->damaged_files(), 0);
  EXPECT_EQ(Metrics(next.snapshots)["penstock_state_dropped_records_total"], 2);
}

TEST_F(StateTest, NoValueOfTheClockSpoilsAFile) {
  for (const Micros step : {Micros(-100 * 8766h), Micros(1000 * 8766h)}) {
    std::filesystem::remove_all(path_);
    {
      Process process(path_, 0s);
      EXPECT_EQ(process.Calls(7, TenAnHour()), 7);
      process.clock.StepWall(step);
      EXPECT_TRUE(process.snapshots.SaveAtExit().ok());
    }
    Process next(path_, step, /*steady_skew=*/-step);
    EXPECT_EQ(next.Calls(10, TenAnHour()), 3);
    EXPECT_EQ(next.directory->damaged_files(), 0);
  }
}

TEST_F(StateTest, ARestartDuringAStepOfTheClockForgivesNobody) {
  {
    Process process(path_, 0s);
    for (const Charge& charge : OneOfEachKind()) EXPECT_EQ(process.Calls(7, charge), 7);
    EXPECT_TRUE(process.snapshots.Save().ok());
    process.clock.StepWall(48h);
    EXPECT_TRUE(process.snapshots.Save().ok());
  }
  EXPECT_TRUE(Process(path_, 48h + 1s).snapshots.SaveAtExit().ok());
  Process next(path_, 48h + 2s);
  next.clock.StepWall(-48h);
  for (const Charge& charge : OneOfEachKind()) EXPECT_EQ(next.Calls(10, charge), 3);
}

TEST_F(StateTest, TheFilesOfSeveralProcessesKeepTheirTimes) {
  SaveSevenOfEach();
  const Charge later = TenAnHour(Algorithm::kTokenBucket, "later");
  {
    Process process(path_, 6min, /*steady_skew=*/500h);
    EXPECT_EQ(process.Calls(7, later), 7);
    EXPECT_TRUE(process.snapshots.Save().ok());
    EXPECT_THAT(process.directory->List(), ElementsAre(EndsWith(".all"), EndsWith(".changes")));
  }
  Process next(path_, 12min, /*steady_skew=*/3h);
  EXPECT_EQ(next.Do(TenAnHour(), Action::kLook).reset_after, 30min);
  EXPECT_EQ(next.Do(later, Action::kLook).reset_after, 36min);
}

TEST_F(StateTest, TheOrderOfEvictionSurvivesARestartIntoLessMemory) {
  constexpr int kFlood = 60'000;
  const auto named = [](int number) {
    Charge charge = Numbered(-1000 - number);
    charge.named = true;
    return charge;
  };
  const auto lock_out = [](int number) {
    Charge charge = Numbered(-1 - number);
    charge.limit.count = 1;
    return charge;
  };
  {
    Process process(path_, 0s, 0s, /*max_bytes=*/8 << 20);
    for (int i = 0; i < 100; ++i) {
      for (const Charge& charge : {named(i), lock_out(i), Numbered(i, 2)}) process.Calls(1, charge);
    }
    for (int round = 0; round < 2; ++round) process.UseEach(kFlood);
    EXPECT_TRUE(process.snapshots.SaveAtExit().ok());
  }
  Process next(path_, 1s);
  EXPECT_LE(next.store.stats().bytes, 1 << 20);
  for (int i = 0; i < kFlood; ++i) next.Calls(2, Numbered(kFlood + i));
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(next.Calls(10, named(i)), 9);
    EXPECT_EQ(next.Calls(1, lock_out(i)), 0);
    EXPECT_EQ(next.Calls(10, Numbered(i, 2)), 9);
  }
}

TEST_F(StateTest, LeavesAFileOfALaterVersionAlone) {
  const std::string file = SaveSevenOfEach();
  const std::string block = "\x03";
  const std::array<uint32_t, 2> head = {1, static_cast<uint32_t>(absl::ComputeCrc32c(block))};
  const std::string later =
      "penstock buckets\n" + std::string(reinterpret_cast<const char*>(head.data()), 8) + block;
  WriteFile(file, later);
  EXPECT_THAT(Process(path_, 0s).loaded.message(), HasSubstr("format version 3"));
  EXPECT_EQ(ReadFile(file), later);
}

TEST_F(StateTest, AFullDiskLosesNeitherTheOldFileNorTheNewUsage) {
  SaveSevenOfEach();
  {
    Process process(path_, 0s);
    process.Calls(1, TenAnHour());
    const absl::Status failed = (FileSizeLimit(10), process.snapshots.Save());
    EXPECT_THAT(failed.message(), HasSubstr("cannot write"));
    EXPECT_THAT(process.directory->List(), ElementsAre(EndsWith("1.all")));
    EXPECT_TRUE(process.snapshots.Save().ok());
  }
  EXPECT_EQ(Process(path_, 0s).Calls(10, TenAnHour()), 2);
}

TEST_F(StateTest, ADiskWithRoomOnlyForChangesKeepsSavingAcrossRestarts) {
  constexpr int kBuckets = 15'000;
  constexpr int kSaves = 70;
  const Charge reset = TenAnHour(Algorithm::kTokenBucket, "reset");
  {
    Process process(path_, 0s);
    process.UseEach(kBuckets);
    process.Calls(10, reset);
    EXPECT_TRUE(process.snapshots.Save().ok());
  }
  for (int start = 0; start < 2; ++start) {
    const FileSizeLimit limit(100'000);
    Process process(path_, 0s);
    if (start == 0) process.Do(reset, Action::kReset);
    for (int i = 0; i < kSaves; ++i) {
      process.UseEach(1, (start * kSaves) + i);
      ASSERT_TRUE(process.snapshots.Save().ok());
      ASSERT_LE(process.directory->List().size(), 65);
    }
    process.Calls(1, TenAnHour());
    EXPECT_TRUE(process.snapshots.SaveAtExit().ok());
    EXPECT_EQ(Metrics(process.snapshots)["penstock_state_changes_only"], 1);
  }
  Process last(path_, 0s);
  EXPECT_EQ(last.CountUsed(kBuckets, 2), 2 * kSaves);
  EXPECT_EQ(last.CountUsed(kBuckets, 1), kBuckets - (2 * kSaves));
  EXPECT_EQ(last.Calls(10, TenAnHour()), 8);
  EXPECT_EQ(last.Calls(10, reset), 10);
  EXPECT_TRUE(last.snapshots.SaveAtExit().ok());
  EXPECT_THAT(last.directory->List(), ElementsAre(EndsWith(".all")));
}

TEST_F(StateTest, ChangesFollowAFileOfVersion1ThatThereIsNoRoomToReplace) {
  std::filesystem::create_directory(path_);
  WriteFile(path_ + "/buckets-000000000001.all", ReadFile("tests/state/samples/version-1.all"));
  Charge waiting = TenAnHour();
  waiting.bucket = WaitingName(waiting.bucket, waiting.limit.algorithm, waiting.limit.period);
  {
    const FileSizeLimit limit(200);
    Process process(path_, 6min, /*steady_skew=*/7h);
    process.Calls(2, TenAnHour());
    EXPECT_TRUE(process.snapshots.SaveAtExit().ok());
    EXPECT_THAT(process.directory->List(), ElementsAre(EndsWith("1.all"), EndsWith(".changes")));
  }
  Process next(path_, 12min);
  EXPECT_EQ(next.Calls(10, waiting), 5);
  EXPECT_EQ(next.Calls(10, TenAnHour()), 9);
}

TEST_F(StateTest, OneProcessHoldsTheDirectory) {
  const Process first(path_, 0s);
  EXPECT_THAT(StateDir::Open(path_).status().message(), HasSubstr("another penstock"));
  EXPECT_EQ(std::filesystem::status(path_).permissions(), std::filesystem::perms::owner_all);
}

}  // namespace
}  // namespace penstock
