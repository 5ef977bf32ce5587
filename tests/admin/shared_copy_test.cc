#include "service/admin/shared_copy.h"

#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <string>

#include "absl/log/check.h"
#include "gmock/gmock.h"
#include "service/base/files.h"
#include "service/state/text_file.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;

class SharedCopyTest : public testing::Test {
 protected:
  SharedCopyTest() {
    fs::remove_all(path_);
    directory_ = StateDir::Open(path_).value();
    CHECK_OK(file_.emplace(*directory_).Load("fleet").status());
  }

  void Save(const std::string& key, const MapEntry& entry) {
    all_[key] = entry;
    ASSERT_TRUE(file_->Save({{key, entry}}, all_).ok());
  }

  absl::StatusOr<MapEntries> Restart() { return file_.emplace(*directory_).Load("fleet"); }
  std::string Text() const { return ReadFile(path_ / "shared-overrides").value(); }
  void SetText(const std::string& text) const { std::ofstream(path_ / "shared-overrides") << text; }

  const fs::path path_ = fs::path(testing::TempDir()) / "copy";
  std::unique_ptr<StateDir> directory_;
  std::optional<SharedCopyFile> file_;
  MapEntries all_;
};

TEST_F(SharedCopyTest, AddsALineForAChangeAndStaysSmallAcrossRestarts) {
  Save("api a", {1, "ban"});
  const std::string first = Text();
  Save("api b", {2, std::nullopt});
  EXPECT_THAT(Text(), testing::StartsWith(first));
  for (int stamp = 3; stamp < 250; ++stamp) {
    Save("api a", {stamp, "plan"});
    if (stamp % 30 == 0) {
      ASSERT_EQ(Restart().value(), all_);
    }
    ASSERT_LT(Text().size(), 4500);
  }
  EXPECT_EQ(directory_->damaged_files(), 0);
}

TEST_F(SharedCopyTest, AFlippedBitLosesAtMostOneEntry) {
  for (const char* key : {"api a", "api b", "api c"}) Save(key, {1, "ban"});
  const std::string sound = Text();
  for (size_t at = 0; at < sound.size(); at += 3) {
    std::string damaged = sound;
    damaged[at] = static_cast<char>(damaged[at] ^ 1);
    SetText(damaged);
    EXPECT_GE(Restart().value().size(), 2) << at;
  }
}

TEST_F(SharedCopyTest, RefusesALaterVersion) {
  for (const char* rest : {"", "\nmore\n"}) {
    SetText(FrameTextFile("shared-overrides", {2}) + rest);
    EXPECT_TRUE(absl::IsFailedPrecondition(Restart().status())) << rest;
  }
}

}  // namespace
}  // namespace penstock
