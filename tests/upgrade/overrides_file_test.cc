#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "service/admin/override_storage.h"
#include "service/base/digest.h"
#include "service/base/files.h"
#include "service/state/state_dir.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;
using Entries = OverrideStorage::Entries;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSubsetOf;
using testing::Pair;
using testing::StartsWith;

std::string IdOf(std::string_view key) { return "api " + Digest::Of(key).Hex(); }

// Starts on a file that commit c90ea94 wrote after `penstock override` with each of
// "--key a --plan pro", "--key b --limit 2/s --limit 5/minute --for 365d" and "--key c --ban".
class OverridesFileTest : public testing::Test {
 protected:
  OverridesFileTest() {
    fs::remove_all(path_);
    directory_ = StateDir::Open(path_).value();
    std::ofstream(file_) << *ReadFile("tests/upgrade/overrides_v1");
  }

  Entries Restart() {
    storage_ = LocalOverrideStorage(directory_.get());
    entries_.clear();
    const auto apply = [this](const OverrideStorage::Changes& changes) {
      for (const auto& [key, value] : changes) {
        entries_.erase(key);
        if (value) entries_[key] = *value;
      }
    };
    EXPECT_TRUE(storage_->Open(apply).ok());
    return entries_;
  }

  // The next new file finds the disk full.
  void LeaveNoRoomForACopy() { fs::create_symlink("/dev/full", path_ / "overrides.unfinished"); }

  const fs::path path_ = fs::path(testing::TempDir()) / "state";
  const fs::path file_ = path_ / "overrides";
  std::unique_ptr<StateDir> directory_;
  Entries entries_;
  std::unique_ptr<OverrideStorage> storage_;
};

TEST_F(OverridesFileTest, OpensVersion1AndRewritesIt) {
  const Entries upgraded = Restart();
  EXPECT_THAT(
      upgraded,
      ElementsAre(Pair(IdOf("c"), AllOf(HasSubstr(R"("ban":true)"), HasSubstr(R"(Leaked\ton)"))),
                  Pair(IdOf("b"), HasSubstr("[2/s, 5/minute]")),
                  Pair(IdOf("a"), HasSubstr(R"("plan":"pro")"))));
  EXPECT_THAT(*ReadFile(file_), StartsWith("penstock overrides 2\n"));
  EXPECT_EQ(Restart(), upgraded);
  EXPECT_EQ(directory_->damaged_files(), 0);
}

TEST_F(OverridesFileTest, OpensVersion1OnAFullDisk) {
  const std::string before = *ReadFile(file_);
  LeaveNoRoomForACopy();
  EXPECT_EQ(Restart().size(), 3);
  LeaveNoRoomForACopy();
  EXPECT_TRUE(absl::IsUnavailable(storage_->Write({{"new", "value"}})));
  EXPECT_EQ(*ReadFile(file_), before);
}

TEST_F(OverridesFileTest, AFlippedBitAnywhereLosesAtMostOneOverride) {
  fs::remove(file_);
  Restart();
  ASSERT_TRUE(storage_->Write({{"a", "1"}, {"b", "2"}, {"c", "3"}}).ok());
  const Entries whole = entries_;
  const std::string text = *ReadFile(file_);
  for (size_t at = 0; at < text.size(); ++at) {
    std::string damaged = text;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << (at % 8)));
    std::ofstream(file_) << damaged;
    const Entries kept = Restart();
    EXPECT_THAT(kept, IsSubsetOf(whole)) << at;
    EXPECT_GE(kept.size(), 2) << at;
    EXPECT_EQ(*ReadFile(path_ / "overrides.damaged"), damaged);
    fs::remove(path_ / "overrides.damaged");
    EXPECT_EQ(Restart(), kept);
    EXPECT_EQ(directory_->damaged_files(), at + 1);
  }
}

TEST_F(OverridesFileTest, ADamagedFileThatCannotBeRewrittenIsKeptForTheNextStart) {
  Restart();
  fs::resize_file(file_, fs::file_size(file_) - 40);
  LeaveNoRoomForACopy();
  EXPECT_EQ(Restart().size(), 2);
  EXPECT_EQ(Restart().size(), 2);
  EXPECT_THAT(directory_->List(), ElementsAre("overrides", "overrides.damaged"));
}

TEST_F(OverridesFileTest, ADiskWithRoomOnlyForTheChangeStillSaves) {
  Entries expected = Restart();
  LeaveNoRoomForACopy();
  EXPECT_TRUE(storage_->Write({{"new", "value"}}).ok());
  LeaveNoRoomForACopy();
  EXPECT_TRUE(storage_->Write({{IdOf("a"), std::nullopt}}).ok());
  expected["new"] = "value";
  expected.erase(IdOf("a"));
  EXPECT_EQ(Restart(), expected);
  EXPECT_EQ(directory_->damaged_files(), 0);
}

TEST_F(OverridesFileTest, AFullDiskRefusesTheChangeAndLosesNothing) {
  const Entries before = Restart();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {.rlim_cur = fs::file_size(file_) + 5, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const absl::Status written = storage_->Write({{"new", "value"}});
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(absl::IsUnavailable(written));
  EXPECT_EQ(entries_, before);
  EXPECT_EQ(Restart(), before);
  EXPECT_EQ(directory_->damaged_files(), 0);
}

}  // namespace
}  // namespace penstock
