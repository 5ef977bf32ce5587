#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/crc/crc32c.h"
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
  Process(const std::string& path, Micros since_start, Micros steady_skew = 0s)
      : clock(ManualClock::kDefaultStart + since_start + steady_skew),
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

  ManualClock clock;
  MemoryStore store{clock, 1 << 20};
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

TEST_F(StateTest, NoticesEveryCutAndEveryDamagedByte) {
  const std::string whole = ReadFile(SaveSevenOfEach());
  const auto read = [](const std::string& bytes) {
    std::istringstream input(bytes);
    return ReadBucketFile(input, [](const Digest&, Bucket&&) {}).status().code();
  };
  EXPECT_EQ(read(whole), absl::StatusCode::kOk);
  EXPECT_EQ(read(whole + "x"), absl::StatusCode::kDataLoss);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 4;
    EXPECT_EQ(read(damaged), absl::StatusCode::kDataLoss) << i;
    EXPECT_EQ(read(whole.substr(0, i)), absl::StatusCode::kDataLoss) << i;
  }
}

TEST_F(StateTest, SetsADamagedFileAsideAndUsesNoneOfIt) {
  for (const std::string suffix : {".damaged", ".damaged-2"}) {
    const std::string file = SaveSevenOfEach();
    const std::string torn = ReadFile(file).substr(0, ReadFile(file).size() - 1);
    WriteFile(file, torn);
    const Process next(path_, 0s);
    EXPECT_TRUE(next.loaded.ok());
    EXPECT_EQ(next.store.stats().buckets, 0);
    EXPECT_EQ(ReadFile(file + suffix), torn);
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
  const std::string file = SaveSevenOfEach();
  {
    Process process(path_, 0s);
    EXPECT_TRUE(process.snapshots.Save().ok());
    process.Calls(1, TenAnHour());

    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit full = {.rlim_cur = 10, .rlim_max = before.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &full);
    const absl::Status failed = process.snapshots.Save();
    setrlimit(RLIMIT_FSIZE, &before);

    EXPECT_THAT(failed.message(), HasSubstr("cannot write"));
    EXPECT_THAT(process.directory->List(), ElementsAre(EndsWith("2.all")));
    EXPECT_TRUE(process.snapshots.Save().ok());
  }
  EXPECT_EQ(Process(path_, 0s).Calls(10, TenAnHour()), 2);
}

TEST_F(StateTest, OneProcessHoldsTheDirectory) {
  const Process first(path_, 0s);
  EXPECT_THAT(StateDir::Open(path_).status().message(), HasSubstr("another penstock"));
  EXPECT_EQ(std::filesystem::status(path_).permissions(), std::filesystem::perms::owner_all);
}

}  // namespace
}  // namespace penstock
