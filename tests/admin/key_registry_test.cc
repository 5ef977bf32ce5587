#include "service/admin/key_registry.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/base/files.h"

namespace penstock {
namespace {

Digest Key(int number) { return Digest::Of(absl::StrCat(number)); }

// Returns the next key after key 0 that is on its page.
Digest Neighbour() {
  int number = 1;
  while (KeyPage::NumberOf(Key(number)) != KeyPage::NumberOf(Key(0))) ++number;
  return Key(number);
}

std::vector<KeyEdit> Many(int count, std::string_view plan) {
  std::vector<KeyEdit> edits;
  edits.reserve(count);
  for (int i = 0; i < count; ++i) edits.push_back({.row = {.key = Key(i), .plan = plan}});
  return edits;
}

// A store whose writes reach other instances only when a test delivers them.
class HeldStorage final : public KeyStorage {
 public:
  absl::Status Open(OnChange on_change) override {
    on_change_ = std::move(on_change);
    return absl::OkStatus();
  }

  absl::Status Write(MapWrites writes) override {
    for (const auto& write : writes) {
      if (writes_left-- <= 0) return absl::UnavailableError("down");
      written.push_back(write);
      Deliver({write});
    }
    return absl::OkStatus();
  }

  void Deliver(const MapWrites& writes) {
    for (const auto& [name, value] : writes) {
      entries.erase(name);
      if (value) entries[name] = {.value = value};
      on_change_({{name, {.value = value}}});
    }
  }

  MapEntries entries;
  MapWrites written;
  int writes_left = 1'000'000;

 private:
  OnChange on_change_;
};

struct Instance {
  Instance(std::unique_ptr<KeyStorage> storage, const Clock& clock)
      : registry(std::move(storage), clock,
                 [this](const std::string& /*domain*/, std::shared_ptr<const KeyTable> published) {
                   table = std::move(published);
                   sizes.push_back(table->size());
                 }),
        opened(registry.Open()) {}

  absl::Status Edit(std::vector<KeyEdit> edits, bool replace = false) {
    return registry
        .Edit("my api", edits, replace, [](const KeyTable& /*table*/) { return absl::OkStatus(); })
        .status();
  }
  void Set(const KeyRow& row) { ASSERT_TRUE(Edit({{.row = row}}).ok()); }
  std::string_view PlanOf(const Digest& key) const {
    return table->Find(key).value_or(KeyRow()).plan;
  }

  std::shared_ptr<const KeyTable> table = std::make_shared<KeyTable>();
  // Of each table that was published.
  std::vector<size_t> sizes;
  KeyRegistry registry;
  absl::Status opened;
};

struct Member : Instance {
  explicit Member(const Clock& clock, HeldStorage* held = new HeldStorage)
      : Instance(std::unique_ptr<KeyStorage>(held), clock), storage(*held) {}

  HeldStorage& storage;
};

void Exchange(Member& a, Member& b) {
  a.storage.Deliver(std::exchange(b.storage.written, {}));
  b.storage.Deliver(std::exchange(a.storage.written, {}));
}

TEST(KeyRegistry, ChangesToOnePageAtOnceBothHold) {
  ManualClock clock;
  Member a(clock);
  Member b(clock);
  a.Set({.key = Key(0), .plan = "pro"});
  Exchange(a, b);
  a.Set({.key = Key(0)});
  b.Set({.key = Neighbour(), .plan = "free"});
  Exchange(a, b);
  for (const Member* each : {&a, &b}) {
    EXPECT_EQ(each->PlanOf(Key(0)), "");
    EXPECT_EQ(each->PlanOf(Neighbour()), "free");
  }
  a.Set({.key = Key(0), .plan = "business"});
  EXPECT_EQ(a.storage.entries.size(), 1);
}

TEST(KeyRegistry, ALaterChangeWinsThoughItsClockIsBehind) {
  ManualClock ahead(ManualClock::kDefaultStart + std::chrono::days(1));
  ManualClock behind;
  Member a(ahead);
  Member b(behind);
  a.Set({.key = Key(0), .plan = "pro"});
  Exchange(a, b);
  b.Set({.key = Key(0), .plan = "free"});
  a.Set({.key = Neighbour(), .plan = "pro"});
  Exchange(a, b);
  EXPECT_EQ(a.PlanOf(Key(0)), "free");
  EXPECT_EQ(b.PlanOf(Key(0)), "free");
}

TEST(KeyRegistry, AReplacementHoldsAgainstAPageWrittenAtOnce) {
  ManualClock clock;
  Member a(clock);
  Member b(clock);
  a.Set({.key = Key(0), .plan = "pro"});
  Exchange(a, b);
  ASSERT_TRUE(a.Edit({}, /*replace=*/true).ok());
  clock.Advance(std::chrono::seconds(1));
  b.Set({.key = Neighbour(), .plan = "free"});
  Exchange(a, b);
  EXPECT_EQ(b.PlanOf(Key(0)), "");
  EXPECT_EQ(a.PlanOf(Neighbour()), "free");
}

TEST(KeyRegistry, AnImportIsInForceWholeOrNotAtAll) {
  ManualClock clock;
  Member a(clock);
  Member b(clock);
  a.storage.writes_left = 30;
  EXPECT_FALSE(a.Edit(Many(100, "lost")).ok());
  a.storage.writes_left = 1000;
  ASSERT_TRUE(a.Edit(Many(50, "pro")).ok());
  Exchange(a, b);
  EXPECT_EQ(a.sizes, std::vector<size_t>{50});
  EXPECT_EQ(b.sizes, std::vector<size_t>{50});

  const size_t with_leftovers = b.storage.entries.size();
  clock.Advance(std::chrono::minutes(10));
  b.Set({.key = Key(0), .plan = "free"});
  EXPECT_EQ(b.storage.entries.size(), with_leftovers - 30);
  for (const size_t size : b.sizes) EXPECT_EQ(size, 50);
}

TEST(KeyRegistry, AChangeWritesOnlyItsPage) {
  ManualClock clock;
  Member a(clock);
  ASSERT_TRUE(a.Edit(Many(3000, "pro")).ok());
  const std::shared_ptr<const KeyTable> before = a.table;
  a.storage.written.clear();
  std::vector<KeyEdit> next = Many(3000, "pro");
  next[7].row.plan = "free";
  ASSERT_TRUE(a.Edit(next, /*replace=*/true).ok());
  // The new page, and the erasure of the old.
  EXPECT_EQ(a.storage.written.size(), 2);
  for (size_t page = 0; page < KeyPage::kPages; ++page) {
    EXPECT_EQ(a.table->page(page) != before->page(page), page == KeyPage::NumberOf(Key(7)));
  }
  for (int i = 0; i < 3001; ++i) {
    EXPECT_EQ(a.PlanOf(Key(i)), i < 3000 ? next[i].row.plan : "");
  }
}

TEST(KeyRegistry, AWorkspaceHasItsAnchorWhileAKeyGivesIt) {
  ManualClock clock;
  Member a(clock);
  for (const int i : {0, 1}) {
    a.Set({.key = Key(i), .plan = "pro", .workspace = "team", .anchor = {20'000}});
  }
  a.Set({.key = Key(0)});
  ASSERT_EQ(a.table->AnchorsOf("team").size(), 1);
  EXPECT_EQ(a.table->AnchorsOf("team")[0].anchor.code, 20'000);
  a.Set({.key = Key(1), .plan = "pro", .workspace = "other", .anchor = {20'000}});
  EXPECT_TRUE(a.table->AnchorsOf("team").empty());
}

TEST(KeyPage, TheStoredFormIsFixedAndNoCutOfItIsMisread) {
  const KeyRow row = {
      .key = {1, 2}, .plan = "p", .workspace = "w", .label = "l", .anchor = {3}, .stamp = 4};
  const std::string bytes = KeyPage::Encode({&row, 1}, /*floor=*/5);
  using std::string_literals::operator""s;
  EXPECT_EQ(bytes,
            "\5\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\1\1\1\1pwl\3\0\0\0"s);
  EXPECT_EQ(KeyPage::NumberOf({1, 2}), 443);
  for (size_t size = 0; size < bytes.size(); ++size) {
    const auto page = KeyPage::Decode(bytes.substr(0, size));
    EXPECT_TRUE(page == nullptr || page->size() == 0) << size;
  }
}

class KeyFileTest : public testing::Test {
 protected:
  KeyFileTest() {
    std::filesystem::remove_all(path_);
    directory_ = StateDir::Open(path_).value();
    Restart();
  }

  void Restart() { instance_.emplace(LocalKeyStorage(directory_.get(), clock_), clock_); }
  std::string Text() const { return ReadFile(path_ / "keys").value(); }
  void RestartWith(const std::string& text) {
    std::ofstream(path_ / "keys") << text;
    Restart();
  }

  const std::filesystem::path path_ = std::filesystem::path(testing::TempDir()) / "keys";
  ManualClock clock_;
  std::unique_ptr<StateDir> directory_;
  std::optional<Instance> instance_;
};

TEST_F(KeyFileTest, ACrashInAnImportLeavesAllOfItOrNone) {
  ASSERT_TRUE(instance_->Edit(Many(3, "old")).ok());
  const size_t before = Text().size();
  ASSERT_TRUE(instance_->Edit(Many(4, "new")).ok());
  const std::string text = Text();
  for (size_t size = before; size <= text.size(); size += 13) {
    RestartWith(text.substr(0, size));
    const std::string_view plan = instance_->table->size() == 3 ? "old" : "new";
    for (const int i : {0, 1, 2}) ASSERT_EQ(instance_->PlanOf(Key(i)), plan) << size;
  }
  RestartWith(text);
  EXPECT_EQ(instance_->PlanOf(Key(3)), "new");
}

TEST_F(KeyFileTest, ADamagedByteLosesOnePageAtMost) {
  ASSERT_TRUE(instance_->Edit(Many(5, "pro")).ok());
  const std::string text = Text();
  for (size_t at = 0; at < text.size(); at += 7) {
    std::string damaged = text;
    damaged[at] ^= 1;
    RestartWith(damaged);
    ASSERT_TRUE(instance_->opened.ok());
    EXPECT_GE(instance_->table->size(), 4) << at;
  }
}

TEST_F(KeyFileTest, AChangeThatCannotBeSavedIsNotMade) {
  instance_->Set({.key = Key(0), .plan = "pro"});
  std::filesystem::remove(path_ / "keys");
  EXPECT_TRUE(absl::IsUnavailable(instance_->Edit(Many(1, "lost"))));
  instance_->Set({.key = Key(1), .plan = "pro"});
  Restart();
  EXPECT_EQ(instance_->PlanOf(Key(0)), "pro");
  EXPECT_EQ(instance_->table->size(), 2);
}

}  // namespace
}  // namespace penstock
