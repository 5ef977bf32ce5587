#include "service/admin/override_registry.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "penstock/v1/admin.pb.h"
#include "service/rules/limit_syntax.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

std::string Read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string Sample() { return Read("tests/admin/overrides_v1"); }

std::string WithChecksum(const std::string& text) {
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(text));
  return absl::StrCat(text, "crc32c ", absl::Hex(checksum, absl::kZeroPad8), "\n");
}

v1::KeyOverride Ban(std::string_view key, std::string_view domain = "api") {
  v1::KeyOverride written;
  written.set_domain(domain);
  written.set_key("sha256:" + Digest::Of(key).Hex());
  written.mutable_change()->set_ban(true);
  return written;
}

class OverrideRegistryTest : public ::testing::Test {
 protected:
  OverrideRegistryTest() {
    fs::remove_all(path_);
    directory_ = StateDir::Open(path_).value();
  }

  absl::Status Restart() {
    published_ = nullptr;
    registry_ = std::make_unique<OverrideRegistry>(
        LocalOverrideStorage(directory_.get()), clock_,
        [this](std::shared_ptr<const Overrides> overrides) { published_ = std::move(overrides); });
    return registry_->Open();
  }

  absl::Status RestartOn(const std::string& text) {
    std::ofstream(file_) << text;
    return Restart();
  }

  const fs::path path_ = fs::path(::testing::TempDir()) / "state";
  const fs::path file_ = path_ / "overrides";
  ManualClock clock_;
  std::unique_ptr<StateDir> directory_;
  std::shared_ptr<const Overrides> published_;
  std::unique_ptr<OverrideRegistry> registry_;
};

TEST_F(OverrideRegistryTest, ReadsTheStoredSampleAndWritesTheSameEntries) {
  ASSERT_TRUE(RestartOn(Sample()).ok());
  const KeyOverrides keys = published_->at("api");
  EXPECT_EQ(keys.at(Digest::Of("a")).plan, "pro");
  EXPECT_EQ(DescribeLimits(keys.at(Digest::Of("b")).limits), "2/second and 5/day, burst 10");
  EXPECT_EQ(keys.at(Digest::Of("b")).expires_at, clock_.Now().wall + std::chrono::hours(1));
  EXPECT_EQ(keys.at(Digest::Of("c")).kind, Override::Kind::kBan);

  const std::string upgraded = Read(file_);
  const std::vector<OverrideRegistry::Record> records = registry_->List();
  fs::remove(file_);
  ASSERT_TRUE(Restart().ok());
  for (const OverrideRegistry::Record& record : records)
    ASSERT_TRUE(registry_->Set(*record.written).ok());
  EXPECT_EQ(Read(file_), upgraded);
}

TEST_F(OverrideRegistryTest, KeepsAnyTextAcrossARestart) {
  const std::string odd = "a\tb\ncrc32c \"\\ caf\xc3\xa9";
  v1::KeyOverride written = Ban("k", odd);
  written.set_reason(odd);
  ASSERT_TRUE(Restart().ok());
  ASSERT_TRUE(registry_->Set(written).ok());
  ASSERT_TRUE(Restart().ok());
  EXPECT_EQ(published_->at(odd).at(Digest::Of("k")).reason, odd);
  ASSERT_TRUE(registry_->Clear(odd, Digest::Of("k")).ok());
  EXPECT_TRUE(published_->empty());
  ASSERT_TRUE(Restart().ok());
  EXPECT_TRUE(published_->empty());
}

TEST_F(OverrideRegistryTest, PublishesAChangeWithoutCopyingOrAlteringTheRest) {
  ASSERT_TRUE(RestartOn(Sample()).ok());
  const std::shared_ptr<const Overrides> before = published_;
  ASSERT_TRUE(registry_->Set(Ban("a")).ok());
  EXPECT_EQ(published_->at("api").at(Digest::Of("a")).kind, Override::Kind::kBan);
  EXPECT_EQ(before->at("api").at(Digest::Of("a")).plan, "pro");
  EXPECT_EQ(&published_->at("api").at(Digest::Of("b")), &before->at("api").at(Digest::Of("b")));
}

TEST_F(OverrideRegistryTest, PassesOverWhatHasExpired) {
  ASSERT_TRUE(RestartOn(Sample()).ok());
  clock_.Advance(std::chrono::hours(1) - Micros(1));
  EXPECT_NE(registry_->Find("api", Digest::Of("b")), nullptr);
  clock_.Advance(Micros(1));
  EXPECT_EQ(registry_->Find("api", Digest::Of("b")), nullptr);
  EXPECT_EQ(registry_->List().size(), 2);
}

TEST_F(OverrideRegistryTest, SetsADamagedFileOfVersion1AsideWhole) {
  const std::string sample = Sample();
  int damaged_files = 0;
  for (size_t at = 0; at < sample.size(); at += 23) {
    std::string flipped = sample;
    flipped[at] = static_cast<char>(flipped[at] ^ 1);
    for (const std::string& damaged : {flipped, sample.substr(0, at)}) {
      ASSERT_TRUE(RestartOn(damaged).ok());
      EXPECT_TRUE(published_->empty());
      EXPECT_EQ(Read(path_ / "overrides.damaged"), damaged);
      EXPECT_EQ(directory_->damaged_files(), ++damaged_files);
      ASSERT_TRUE(fs::remove(path_ / "overrides.damaged"));
    }
  }
}

TEST_F(OverrideRegistryTest, LeavesAFileOfALaterVersionAlone) {
  const std::string later = WithChecksum("penstock overrides 3\n");
  EXPECT_THAT(RestartOn(later).message(), HasSubstr("another version"));
  EXPECT_EQ(Read(file_), later);
}

TEST_F(OverrideRegistryTest, AChangeThatIsBadOrCannotBeSavedChangesNothing) {
  ASSERT_TRUE(RestartOn(Sample()).ok());
  const std::string before = Read(file_);
  v1::KeyOverride bad = Ban("a");
  bad.mutable_change()->set_limit("5/minuet");
  EXPECT_EQ(registry_->Set(bad).message(), "unknown unit 'minuet'; did you mean 'minute'?");
  bad.mutable_change()->set_ban(false);
  EXPECT_TRUE(absl::IsInvalidArgument(registry_->Set(bad)));

  fs::create_directory(path_ / "overrides.unfinished");
  EXPECT_TRUE(absl::IsUnavailable(registry_->Set(Ban("a"))));
  EXPECT_TRUE(absl::IsUnavailable(registry_->Clear("api", Digest::Of("a"))));
  EXPECT_EQ(published_->at("api").at(Digest::Of("a")).plan, "pro");
  EXPECT_EQ(Read(file_), before);
}

TEST_F(OverrideRegistryTest, WhenFullTakesANewKeyOnlyInPlaceOfAnExpiredOne) {
  std::string text = "penstock overrides 1\n";
  for (size_t i = 0; i < OverrideRegistry::kMaxOverrides; ++i) {
    const std::string hex = Digest::Of(absl::StrCat(i)).Hex();
    absl::StrAppend(&text, "api ", hex, "\t", R"({"domain":"api","change":{"ban":true},)",
                    i == 0 ? R"("expiresAt":"2027-01-01T00:00:01Z",)" : "", R"("key":"sha256:)",
                    hex, "\"}\n");
  }
  ASSERT_TRUE(RestartOn(WithChecksum(text)).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(registry_->Set(Ban("new"))));
  EXPECT_TRUE(registry_->Set(Ban("1")).ok());
  clock_.Advance(std::chrono::seconds(1));
  EXPECT_TRUE(registry_->Set(Ban("new")).ok());
  EXPECT_EQ(published_->at("api").size(), OverrideRegistry::kMaxOverrides);
}

}  // namespace
}  // namespace penstock
