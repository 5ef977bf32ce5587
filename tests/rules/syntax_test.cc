// Limits, addresses, paths and patterns, each on its own.

#include <fnmatch.h>

#include <random>
#include <set>

#include "absl/strings/escaping.h"
#include "gmock/gmock.h"
#include "service/rules/address.h"
#include "service/rules/call.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/match/target.h"
#include "service/rules/match/wildcards.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

using ::testing::HasSubstr;
using Pair = std::pair<std::string_view, std::string_view>;

std::string Reformat(std::string_view text, Algorithm algorithm = Algorithm::kTokenBucket) {
  const auto limit = ParseLimit(text, algorithm);
  return limit.ok() ? FormatRate(*limit) : std::string(limit.status().message());
}

TEST(LimitSyntax, ReadsRatesAsPeopleWriteThem) {
  for (const auto& [written, clean] : std::initializer_list<Pair>{{"600/minute", "600/minute"},
                                                                  {" 600 / Minute ", "600/minute"},
                                                                  {"600/min", "600/minute"},
                                                                  {"600/mins", "600/minute"},
                                                                  {"600/60s", "600/minute"},
                                                                  {"600 PER minute", "600/minute"},
                                                                  {"3/h", "3/hour"},
                                                                  {"10_000/minute", "10000/minute"},
                                                                  {"300/15m", "300/15m"},
                                                                  {"300/15 minutes", "300/15m"},
                                                                  {"2/30s", "2/30s"},
                                                                  {"1/1h30m", "1/90m"},
                                                                  {"1/1.5h", "1/90m"},
                                                                  {"5/250ms", "5/250ms"},
                                                                  {"0/day", "0/day"},
                                                                  {"1/30d", "1/month"},
                                                                  {"1/wk", "1/week"},
                                                                  {"1/year", "1/year"}}) {
    EXPECT_EQ(Reformat(written), clean) << written;
  }
}

TEST(LimitSyntax, NamesTheCauseOfAnError) {
  for (const auto& [written, cause] :
       std::initializer_list<Pair>{{"600", "is not a limit"},
                                   {"600/", "is not a duration"},
                                   {"600/60", "is not a duration"},
                                   {"-1/s", "not a whole number"},
                                   {"1.5/s", "not a whole number"},
                                   {"1,500/s", "not a whole number"},
                                   {"99999999999999999999/s", "too large"},
                                   {"5/minuet", "did you mean 'minute'?"},
                                   {"5/M", "'minute' or 'month'"},
                                   {"5/9999999999999y", "is not a duration"},
                                   {"5/1.2.3s", "is not a duration"},
                                   {"5/m s", "is not a duration"},
                                   {"5/0.0000001s", "is not a duration"}}) {
    EXPECT_THAT(Reformat(written), HasSubstr(cause)) << written;
  }
}

TEST(LimitSyntax, OnlyAFixedWindowOfOneUnitFollowsTheCalendar) {
  constexpr Algorithm kFixed = Algorithm::kFixedWindow;
  EXPECT_EQ(ParseLimit("1/week", kFixed)->calendar, Calendar::kWeek);
  EXPECT_EQ(ParseLimit("1/1 month", kFixed)->calendar, Calendar::kMonth);
  EXPECT_EQ(ParseLimit("1/year", kFixed)->calendar, Calendar::kYear);
  EXPECT_EQ(ParseLimit("1/2 months", kFixed)->calendar, Calendar::kNone);
  EXPECT_EQ(ParseLimit("1/month", Algorithm::kTokenBucket)->calendar, Calendar::kNone);
  EXPECT_EQ(Reformat("1/30d", kFixed), "1/30d");
  EXPECT_EQ(Reformat("1/month", kFixed), "1/month");
}

TEST(LimitSyntax, ReadsAlgorithms) {
  EXPECT_EQ(ParseAlgorithm("Sliding-Log").value(), Algorithm::kSlidingLog);
  EXPECT_THAT(ParseAlgorithm("leaky_buckt").status().message(), HasSubstr("'leaky_bucket'?"));
  EXPECT_FALSE(ParseAlgorithm("concurrency").ok());
}

TEST(Quoted, GivesOneLineOfValidText) {
  EXPECT_EQ(Quoted("caf\xc3\xa9\n\xff"), "'caf\xc3\xa9\\n\\xff'");
}

// Digests of up to 55 bytes take a shorter way.
TEST(Digest, IsSha256AtEveryLength) {
  for (std::string text; text.size() < 130; text += static_cast<char>(text.size())) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> expected{};
    const std::vector<unsigned char> bytes(text.begin(), text.end());
    SHA256(bytes.data(), bytes.size(), expected.data());
    DigestBuilder by_byte;
    for (const char byte : text) by_byte.AddTag(byte);
    ASSERT_EQ(by_byte.Finish(), Digest::Of(text));
    ASSERT_EQ(Digest::Of(text).Hex(),
              absl::BytesToHexString(std::string(expected.begin(), expected.begin() + 16)));
  }
}

TEST(Address, SpellingsOfOneAddressAreEqual) {
  for (const char* text : {"::ffff:192.0.2.1", "::FFFF:c000:201", " 192.0.2.1 ", "192.0.2.1:443",
                           "[::ffff:192.0.2.1]:443"}) {
    EXPECT_EQ(Address::Parse(text), Address::Parse("192.0.2.1").value()) << text;
  }
  EXPECT_EQ(Address::Parse("FE80:0:0::1%eth0"), Address::Parse("[fe80::1]").value());
}

TEST(Address, RefusesWhatIsNotOne) {
  for (const char* text : {"", "192.0.2", "192.0.2.256", "192.0.2.01", "192.0.2.1:", "[::1", "host",
                           "192.0.2.1:70000", "192.0.2.1, 192.0.2.2", "192.0.2.0/24"}) {
    EXPECT_FALSE(IsAddress(text)) << text;
  }
  EXPECT_FALSE(IsAddress(std::string("192.0.2.1") + '\0' + "x"));
}

TEST(NetworkIndex, AgreesWithTryingEachNetwork) {
  std::mt19937_64 random(1);
  const auto draw = [&random] {
    // Few bits vary, so that networks nest.
    const uint64_t bits = random() & 0xc0c0c0c0U;
    return random() % 2 == 0 ? Address{(uint64_t{0xffff} << 32) | bits}
                             : Address{absl::uint128(bits) << static_cast<int>(random() % 2 * 32)};
  };
  absl::btree_map<Network, uint32_t> networks = {{Network::Parse("::/0").value(), 0}};
  for (uint32_t id = 1; id < 200; ++id) {
    const int length = 64 + static_cast<int>(random() % 65);
    networks[{.first = draw().Prefix(length), .length = length}] = id;
  }
  const NetworkIndex index(networks);
  for (int i = 0; i < 500; ++i) {
    const Address address = draw();
    std::vector<uint32_t> expected;
    for (const auto& [network, id] : networks) {
      if (network.Contains(address)) expected.insert(expected.begin(), id);
    }
    std::vector<uint32_t> found;
    index.Find(address, found);
    ASSERT_EQ(found, expected);
  }
}

std::string Normal(std::string_view target, Reading reading = Reading::kUsual) {
  std::string normal;
  NormalisePath(SplitTarget(target).path, reading, false, normal);
  return normal;
}

TEST(Target, NormalisesPaths) {
  for (const auto& [target, normal] :
       std::initializer_list<Pair>{{"/", "/"},
                                   {"//a///b/", "/a/b"},
                                   {"/a/./b/../c", "/a/c"},
                                   {"/../../a", "/a"},
                                   {"/a/%2e%2E/%62", "/b"},
                                   {"/a/..", "/"},
                                   {"/a%zz/%62%", "/a%zz/b%"},
                                   {"/a%2Fb", "/a%2fb"},
                                   {"/a+b?c=/../d", "/a+b"},
                                   {"/a#/../b", "/a"},
                                   {"HTTP://host:80/a?b", "/a"},
                                   {"http://host?b", "/"},
                                   {"a/b", "/a/b"},
                                   {"/.well-known/...", "/.well-known/..."}}) {
    EXPECT_EQ(Normal(target), normal) << target;
  }
  EXPECT_EQ(Normal("/a%2f..\\b;x/..;/c", Reading::kLoose), "/c");
  EXPECT_EQ(Normal("/a//../b"), "/b");
  EXPECT_EQ(Normal("/a//../b", Reading::kLiteral), "/a/b");
}

std::string RandomText(std::mt19937& random, std::string_view alphabet, size_t longest) {
  std::string text(random() % (longest + 1), ' ');
  for (char& byte : text) byte = alphabet[random() % alphabet.size()];
  return text;
}

TEST(Target, APathCalledNormalIsSoInEveryReading) {
  std::mt19937 random(2);
  int normal = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::string path = "/" + RandomText(random, "//..%2eaa;\\", 7);
    if (!IsNormalPath(path, false)) continue;
    ++normal;
    for (const Reading reading :
         {Reading::kUsual, Reading::kNoParameters, Reading::kLoose, Reading::kLiteral}) {
      ASSERT_EQ(Normal(path, reading), path);
    }
  }
  EXPECT_GT(normal, 1000);
}

TEST(Wildcards, AgreeWithFnmatch) {
  std::mt19937 random(3);
  for (const int count : {3, 60}) {
    std::vector<std::string> patterns;
    Wildcards wildcards;
    for (int id = 0; id < count; ++id) {
      patterns.push_back(RandomText(random, "abc*", 4) + "*" + RandomText(random, "abc*", 3));
      wildcards.Add(patterns.back(), id);
    }
    wildcards.BuildIndex();
    for (int i = 0; i < 500; ++i) {
      const std::string text = RandomText(random, "abc", 8);
      std::multiset<uint32_t> expected;
      for (int id = 0; id < count; ++id) {
        if (fnmatch(patterns[id].c_str(), text.c_str(), 0) == 0) expected.insert(id);
      }
      std::multiset<uint32_t> found;
      wildcards.Find(text, [&found](uint32_t id) { found.insert(id); });
      ASSERT_EQ(found, expected) << text;
    }
  }
}

TEST(SetEndpoint, TakesAPathWithOrWithoutAMethod) {
  Call call;
  ASSERT_TRUE(SetEndpoint(" get  /v1/links?page=2 ", call));
  EXPECT_EQ(Pair(call.method, call.path), Pair("get", "/v1/links?page=2"));
  ASSERT_TRUE(SetEndpoint("https://host/v1", call));
  EXPECT_EQ(Pair(call.method, call.path), Pair("", "https://host/v1"));
  ASSERT_TRUE(SetEndpoint("", call));
  EXPECT_EQ(call.path, "");
  for (const char* text : {"GET", "v1/links", "GET v1", "GET/v1"}) {
    EXPECT_FALSE(SetEndpoint(text, call)) << text;
  }
}

}  // namespace
}  // namespace penstock
