#include "service/store/redis/shared_map.h"

#include <chrono>
#include <map>
#include <optional>
#include <random>

#include "gtest/gtest.h"
#include "tests/store/redis/valkey.h"

namespace penstock {
namespace {

using Values = std::map<std::string, std::string>;

constexpr const char* kHash = "penstock:2:map:test";
constexpr Micros kDay = std::chrono::days(1);

// An instance. It runs only while its own loop turns.
struct Member {
  explicit Member(const std::string& url, const MapEntries& copy = {}, Micros clock_error = {})
      : clock(ManualClock::kDefaultStart + clock_error),
        map(loop, PatientConfig(url), "test", clock, copy,
            {.on_change = [this](const MapEntries& changed) { Show(changed); },
             .on_sync = [this](const absl::Status& status) { syncs += status.ok() ? 1 : 0; }}) {
    Show(copy);
  }

  void Show(const MapEntries& changed) {
    changes += std::ssize(changed);
    for (const auto& [key, entry] : changed) {
      seen.erase(key);
      if (entry.value) seen[key] = entry.value->view();
    }
  }

  // No value erases.
  absl::Status Write(const std::string& key, const std::optional<std::string>& value) {
    std::optional<absl::Status> result;
    map.Write(key, value, [&result](absl::Status status) { result = std::move(status); });
    RunUntil(loop, [&result] { return result.has_value(); });
    return result.value_or(absl::UnknownError(""));
  }

  // Returns what it sees after an exchange with the store that began after this call.
  const Values& Sync() {
    // An empty import starts the next exchange at once.
    for (int i = 0; i < 2; ++i) {
      const int before = syncs;
      if (before > 0) map.Import({});
      RunUntil(loop, [&] { return syncs > before; });
    }
    return seen;
  }

  EventLoop loop;
  ManualClock clock;
  Values seen;
  int64_t changes = 0;
  int syncs = 0;
  SharedMap map;
};

MapEntries Numbered(const std::string& prefix, size_t count, int64_t first_stamp,
                    const std::optional<std::string>& value) {
  MapEntries entries;
  for (size_t i = 0; i < count; ++i) entries[prefix + std::to_string(i)] = {first_stamp++, value};
  return entries;
}

TEST(SharedMapTest, EveryInstanceSeesEachWrite) {
  for (const std::string& url : {EmptyValkey().url(), EmptyCluster().url()}) {
    Member a(url);
    Member b(url);
    EXPECT_EQ(b.Sync(), Values{});
    const Values both = {{"head", std::string("\0\xFF", 2)}, {"", ""}};
    for (const auto& [key, value] : both) ASSERT_TRUE(a.Write(key, value).ok());
    EXPECT_EQ(a.seen, both);
    RunUntil(b.loop, [&] { return b.seen == both; });
    ASSERT_TRUE(b.Write("head", std::nullopt).ok());
    ASSERT_TRUE(b.Write("absent", std::nullopt).ok());
    EXPECT_EQ(a.Sync(), (Values{{"", ""}}));
  }
}

TEST(SharedMapTest, InAFullMapOneChangeCostsOneChangeAndANewKeyIsRefused) {
  const Valkey& valkey = EmptyValkey();
  Member a(valkey.url(), Numbered("", SharedMap::kMaxEntries, 1, "x"));
  Member b(valkey.url());
  a.Sync();
  ASSERT_EQ(b.Sync().size(), SharedMap::kMaxEntries);
  valkey.Run({"CONFIG", "RESETSTAT"});
  b.changes = 0;
  ASSERT_TRUE(a.Write("1", "y").ok());
  EXPECT_EQ(b.Sync().at("1"), "y");
  EXPECT_EQ(b.changes, 1);
  EXPECT_EQ(valkey.Calls("hscan") + valkey.Calls("hgetall"), 0);
  EXPECT_LT(valkey.Calls("hget"), 20);

  EXPECT_TRUE(absl::IsResourceExhausted(a.Write("new", "x")));
  ASSERT_TRUE(b.Write("2", std::nullopt).ok());
  EXPECT_TRUE(a.Write("new", "x").ok());
}

TEST(SharedMapTest, SurvivesAStoreThatRestartsEmpty) {
  Valkey valkey;
  Member a(valkey.url());
  ASSERT_TRUE(a.Write("banned", "yes").ok());
  valkey.Kill();
  EXPECT_TRUE(absl::IsUnavailable(a.Write("other", "yes")));
  valkey.Start();
  EXPECT_EQ(a.Sync(), (Values{{"banned", "yes"}}));
  EXPECT_EQ(Member(valkey.url()).Sync(), a.seen);
}

TEST(SharedMapTest, AnInstanceThatMissedAnErasureDoesNotUndoIt) {
  const Valkey& valkey = EmptyValkey();
  Member a(valkey.url());
  Member behind(valkey.url());
  ASSERT_TRUE(behind.Write("banned", "yes").ok());
  ASSERT_TRUE(a.Write("banned", std::nullopt).ok());
  valkey.Run({"FLUSHALL"});
  behind.Sync();
  EXPECT_EQ(a.Sync(), Values{});
  EXPECT_EQ(behind.Sync(), Values{});
}

TEST(SharedMapTest, ForgetsOldErasuresWithoutLettingAnOlderCopyUndoThem) {
  const Valkey& valkey = EmptyValkey();
  MapEntries busy = Numbered("gone", 3 * SharedMap::kMaxEntries, 100, std::nullopt);
  busy["kept"] = {1, "yes"};
  Member a(valkey.url(), busy);
  a.Sync();
  EXPECT_LT(a.map.entries().size(), SharedMap::kMaxEntries + 10);
  EXPECT_EQ(valkey.Run({"HEXISTS", kHash, "kgone0"}), "0");

  Member old(valkey.url(), {{"kept", {1, "yes"}}, {"gone0", {2, "yes"}}});
  EXPECT_EQ(old.Sync(), (Values{{"kept", "yes"}}));
  old.map.Import({{"gone1", {3, "yes"}}});
  EXPECT_EQ(old.Sync(), (Values{{"kept", "yes"}}));
  valkey.Run({"FLUSHALL"});
  a.Sync();
  EXPECT_EQ(valkey.Run({"HGET", kHash, "kkept"}), "0000000000000001+yes");
}

TEST(SharedMapTest, AnImportThatIsStampedAheadCanStillBeErased) {
  Member a(EmptyValkey().url());
  a.Sync();
  const MapEntries ahead = {{"banned", {(ManualClock::kDefaultStart + kDay).count(), "yes"}}};
  a.map.Import(ahead);
  ASSERT_TRUE(a.Write("banned", std::nullopt).ok());
  a.map.Import(ahead);
  EXPECT_EQ(a.Sync(), Values{});
}

// The writers' clocks differ, and the store's is never asked.
TEST(SharedMapTest, TheLastWriteWinsThroughWipesAndStaleFailovers) {
  const Valkey& valkey = EmptyValkey();
  Member slow(valkey.url(), {}, -kDay);
  Member right(valkey.url());
  Member fast(valkey.url(), {}, kDay);
  const std::vector<Member*> members = {&slow, &right, &fast};
  for (Member* member : members) member->Sync();
  valkey.Run({"CONFIG", "RESETSTAT"});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must replay.
  Values expected;
  for (int round = 0; round < 40; ++round) {
    for (int i = 0; i < 4; ++i) {
      if (i == 1) valkey.Run({"COPY", kHash, "replica", "REPLACE"});
      const std::string key = std::to_string(random() % 5);
      expected[key] = std::to_string(random());
      std::optional<std::string> value = expected[key];
      if (random() % 2 == 0) value = std::nullopt;
      if (!value) expected.erase(key);
      ASSERT_TRUE(members[random() % 3]->Write(key, value).ok());
    }
    valkey.Run(round % 2 == 0 ? std::vector<std::string>{"DEL", kHash}
                              : std::vector<std::string>{"RENAME", "replica", kHash});
    // The count of changes may now pass what the others know, on another history.
    for (int i = 0; i < 4; ++i) ASSERT_TRUE(fast.Write("noise", std::nullopt).ok());
    for (Member* member : members) member->Sync();
    for (Member* member : members) ASSERT_EQ(member->Sync(), expected) << round;
  }
  EXPECT_EQ(valkey.Calls("time"), 0);
}

}  // namespace
}  // namespace penstock
