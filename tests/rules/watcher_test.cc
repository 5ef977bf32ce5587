#include "service/config/files/watcher.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "service/config/files/rule_files.h"
#include "service/config/yaml/rule_file.h"

namespace penstock {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// The domains, or the error.
std::string Describe(const LoadResult& result) {
  if (!result.ok()) return std::string(result.status().message());
  std::string names;
  for (const Domain& domain : (*result)->domains()) names += domain.name;
  return names;
}

class RuleFiles : public ::testing::Test {
 protected:
  RuleFiles() {
    fs::remove_all(dir_);
    fs::create_directories(dir_);
  }

  void Write(const fs::path& name, std::string_view text) const {
    fs::create_directories((dir_ / name).parent_path());
    std::ofstream(dir_ / name) << text;
  }

  void WriteDomain(const fs::path& name, std::string_view domain) const {
    Write(name, absl::StrCat("domain: ", domain, "\nrules: []\n"));
  }

  // What two seconds of polls report.
  std::string Settle() {
    std::string reports;
    for (auto i = std::chrono::seconds(2) / RulePoller::kInterval; i > 0; --i) {
      if (const auto result = poller_.Poll()) reports += Describe(*result);
    }
    return reports;
  }

  const fs::path dir_ = fs::path(::testing::TempDir()) / "rules";
  RulePoller poller_{{dir_}, {}};
};

TEST_F(RuleFiles, AreFoundWhateverTheirExtensionButForLeftovers) {
  WriteDomain("a.yaml", "a");
  WriteDomain("below/b", "b");
  for (const char* name : {".a.yaml.swp", "a.yaml~", "#a.yaml#", "a.yaml.bak", "4913", ".git/x"}) {
    Write(name, "[");
  }
  fs::create_directory_symlink(dir_, dir_ / "loop");
  EXPECT_EQ(Describe(LoadRules({{dir_, dir_ / "a.yaml"}})), "ab");
}

TEST_F(RuleFiles, MustExist) {
  EXPECT_THAT(Describe(LoadRules({{dir_}})), HasSubstr("there are no rule files in"));
  EXPECT_THAT(Describe(LoadRules({{dir_ / "gone"}})), HasSubstr("gone: No such file"));
}

TEST_F(RuleFiles, AreRefusedUnreadIfTooLarge) {
  Write("big", "");
  fs::resize_file(dir_ / "big", kMaxRuleBytes + 1);
  EXPECT_THAT(Describe(LoadRules({{dir_}})), HasSubstr("big: the rule files come to over 256 MiB"));
}

TEST_F(RuleFiles, ReloadOnceForEachChange) {
  WriteDomain("a", "a");
  ASSERT_EQ(Describe(poller_.Load()), "a");
  EXPECT_EQ(Settle(), "");
  WriteDomain("a", "in-place");
  EXPECT_EQ(Settle(), "in-place");
  WriteDomain(".new", "a");
  fs::rename(dir_ / ".new", dir_ / "a");
  EXPECT_EQ(Settle(), "a");
  WriteDomain("b", "b");
  EXPECT_EQ(Settle(), "ab");
  WriteDomain("b", "b");
  EXPECT_EQ(Settle(), "");
  fs::remove(dir_ / "a");
  EXPECT_EQ(Settle(), "b");
  fs::remove(dir_ / "b");
  EXPECT_THAT(Settle(), HasSubstr("no rule files"));
  EXPECT_EQ(Settle(), "");
}

TEST_F(RuleFiles, ReloadWhenAConfigMapSwapsItsLink) {
  WriteDomain("..1/rules.yaml", "a");
  fs::create_directory_symlink("..1", dir_ / "..data");
  fs::create_symlink("..data/rules.yaml", dir_ / "rules.yaml");
  ASSERT_EQ(Describe(poller_.Load()), "a");
  EXPECT_EQ(Settle(), "");
  WriteDomain("..2/rules.yaml", "b");
  fs::create_directory_symlink("..2", dir_ / "..data_tmp");
  fs::rename(dir_ / "..data_tmp", dir_ / "..data");
  EXPECT_EQ(Settle(), "b");
}

TEST_F(RuleFiles, AreFoundInTheFoldersOfAConfigMap) {
  WriteDomain("..1/team/eu/a.yaml", "a");
  fs::create_directory_symlink("..1", dir_ / "..data");
  fs::create_directory_symlink("..data/team", dir_ / "team");
  fs::create_directory_symlink(dir_.parent_path(), dir_ / "outside");
  ASSERT_EQ(Describe(poller_.Load()), "a");
  WriteDomain("..2/team/eu/a.yaml", "b");
  fs::create_directory_symlink("..2", dir_ / "..data_tmp");
  fs::rename(dir_ / "..data_tmp", dir_ / "..data");
  EXPECT_EQ(Settle(), "b");
}

TEST_F(RuleFiles, ReloadWhileTheyAreRewrittenAgainAndAgain) {
  for (const int polls_apart : {1, 3}) {
    WriteDomain("a", "a");
    ASSERT_EQ(Describe(poller_.Load()), "a");
    std::vector<std::string> loaded;
    for (int poll = 0; poll < std::chrono::seconds(3) / RulePoller::kInterval; ++poll) {
      // The size changes too, in case the file system's clock is coarse.
      if (poll % polls_apart == 0) WriteDomain("a", "b" + std::string(poll, ' '));
      if (const auto result = poller_.Poll()) loaded.push_back(Describe(*result));
    }
    EXPECT_THAT(loaded, ::testing::ElementsAre("b"));
    WriteDomain("a", "c");
    EXPECT_THAT(Settle(), ::testing::EndsWith("c"));
  }
}

TEST_F(RuleFiles, ReportAnErrorOnceAndThenItsCure) {
  WriteDomain("a", "a");
  ASSERT_EQ(Describe(poller_.Load()), "a");
  Write("a", "rules: []");
  EXPECT_THAT(Settle(), HasSubstr("a:1: domain is missing"));
  EXPECT_EQ(Settle(), "");
  WriteDomain("a", "a");
  EXPECT_EQ(Settle(), "a");
}

TEST_F(RuleFiles, AreNotLoadedWhileTheyGrow) {
  WriteDomain("a", "a");
  ASSERT_EQ(Describe(poller_.Load()), "a");
  std::string text = "domain: b\nrules:\n";
  for (int rule = 0; rule < 5; ++rule) {
    absl::StrAppend(&text, "- {name: r", rule, ", per: [], limit: 1/s}\n");
    Write("a", text);
    for (int i = 0; i < RulePoller::kStillPolls; ++i) ASSERT_FALSE(poller_.Poll());
  }
  EXPECT_EQ(Settle(), "b");
}

TEST_F(RuleFiles, TheWatcherMissesNoEditBeforeItsStart) {
  WriteDomain("a", "a");
  absl::Notification reloaded;
  RuleWatcher watcher({dir_}, {});
  ASSERT_EQ(Describe(watcher.Load()), "a");
  WriteDomain("a", "b");
  watcher.Start([&](const LoadResult& result) {
    EXPECT_EQ(Describe(result), "b");
    reloaded.Notify();
  });
  EXPECT_TRUE(reloaded.WaitForNotificationWithTimeout(absl::Minutes(1)));
}

TEST_F(RuleFiles, TheWatcherReloadsOnRequestWithoutAChange) {
  WriteDomain("a", "a");
  absl::Notification reloaded;
  RuleWatcher watcher({dir_}, {});
  ASSERT_EQ(Describe(watcher.Load()), "a");
  watcher.Start([&](const LoadResult&) { reloaded.Notify(); });
  watcher.ReloadNow();
  EXPECT_TRUE(reloaded.WaitForNotificationWithTimeout(absl::Minutes(1)));
}

}  // namespace
}  // namespace penstock
