#include "service/store/redis/shared_map.h"

#include <optional>

#include "gtest/gtest.h"
#include "tests/store/redis/valkey.h"

namespace penstock {
namespace {

using Entries = SharedMap::Entries;

struct Member {
  Member(EventLoop& loop, const std::string& url)
      : loop(loop),
        map(loop, PatientConfig(url), "test", [this](const Entries& entries) { seen = entries; }) {}

  // No value erases.
  absl::Status Write(const std::string& key, const std::optional<std::string>& value) {
    std::optional<absl::Status> result;
    const auto done = [&result](absl::Status status) { result = std::move(status); };
    value ? map.Set(key, *value, done) : map.Erase(key, done);
    RunUntil(loop, [&result] { return result.has_value(); });
    return result.value_or(absl::UnknownError(""));
  }

  void Await(const Entries& entries) {
    RunUntil(loop, [&] { return seen == entries; });
  }

  EventLoop& loop;
  std::optional<Entries> seen;
  SharedMap map;
};

TEST(SharedMapTest, EveryInstanceSeesEachWrite) {
  for (const std::string& url : {EmptyValkey().url(), EmptyCluster().url()}) {
    EventLoop loop;
    Member a(loop, url);
    Member b(loop, url);
    b.Await({});
    const Entries both = {{"version", std::string("\0\xFF", 2)}, {"", ""}};
    for (const auto& [key, value] : both) ASSERT_TRUE(a.Write(key, value).ok());
    EXPECT_EQ(a.seen, both);
    b.Await(both);
    ASSERT_TRUE(b.Write("version", std::nullopt).ok());
    ASSERT_TRUE(b.Write("absent", std::nullopt).ok());
    a.Await({{"", ""}});
  }
}

TEST(SharedMapTest, SurvivesAStoreThatRestartsEmpty) {
  Valkey valkey;
  EventLoop loop;
  Member a(loop, valkey.url());
  ASSERT_TRUE(a.Write("banned", "yes").ok());
  valkey.Kill();
  EXPECT_TRUE(absl::IsUnavailable(a.Write("other", "yes")));
  valkey.Start();
  Member newcomer(loop, valkey.url());
  newcomer.Await({{"banned", "yes"}});
  EXPECT_EQ(a.seen, newcomer.seen);
}

TEST(SharedMapTest, AnInstanceThatMissedAnErasureDoesNotUndoIt) {
  const Valkey& valkey = EmptyValkey();
  EventLoop loop;
  EventLoop paused_loop;
  Member a(loop, valkey.url());
  Member behind(paused_loop, valkey.url());
  ASSERT_TRUE(behind.Write("banned", "yes").ok());
  ASSERT_TRUE(a.Write("banned", std::nullopt).ok());
  valkey.Run({"FLUSHALL"});
  ASSERT_TRUE(behind.Write("second", "yes").ok());
  ASSERT_TRUE(behind.Write("third", "yes").ok());
  ASSERT_TRUE(a.Write("third", std::nullopt).ok());
  ASSERT_TRUE(a.Write("second", std::nullopt).ok());
  behind.Await({});
  EXPECT_EQ(a.seen, Entries{});
}

TEST(SharedMapTest, RefusesANewKeyWhenFull) {
  const Valkey& valkey = EmptyValkey();
  valkey.Run(
      {"EVAL",
       "for i = 1, ARGV[1] do redis.call('HSET', KEYS[1], 'k' .. i, '1798761600000000+') end", "1",
       "penstock:2:map:test", std::to_string(SharedMap::kMaxEntries)});
  EventLoop loop;
  Member a(loop, valkey.url());
  EXPECT_TRUE(absl::IsResourceExhausted(a.Write("new", "x")));
  EXPECT_TRUE(a.Write("1", "x").ok());
}

}  // namespace
}  // namespace penstock
