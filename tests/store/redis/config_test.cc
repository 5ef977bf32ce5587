#include "service/store/redis/config.h"

#include <fstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace penstock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(RedisUrlTest, ReadsAStandaloneServer) {
  const RedisConfig config =
      ParseRedisUrl("redis://app:p%40ss+:w@[::1]:7000/3?prefix=a%3A").value();
  EXPECT_THAT(config.seeds, ElementsAre(RedisAddress{"::1", 7000}));
  EXPECT_EQ(config.login.user, "app");
  EXPECT_EQ(config.login.password, "p@ss+:w");
  EXPECT_EQ(config.database, 3);
  EXPECT_EQ(config.prefix, "a:");
  EXPECT_EQ(config.tls, nullptr);
}

TEST(RedisUrlTest, ReadsSentinels) {
  const RedisConfig config = ParseRedisUrl("rediss+sentinel://a,b:1/main/2", "one", "two").value();
  EXPECT_EQ(config.topology, RedisConfig::Topology::kSentinel);
  EXPECT_THAT(config.seeds, ElementsAre(RedisAddress{"a", 26379}, RedisAddress{"b", 1}));
  EXPECT_EQ(config.primary_name, "main");
  EXPECT_EQ(config.database, 2);
  EXPECT_EQ(config.login.password, "one");
  EXPECT_EQ(config.sentinel_login.password, "two");
  EXPECT_NE(config.tls, nullptr);
}

TEST(RedisUrlTest, ReadsAUnixSocket) {
  const RedisConfig config = ParseRedisUrl("redis+unix:///run/valkey.sock?db=4").value();
  EXPECT_THAT(config.seeds, ElementsAre(RedisAddress{"/run/valkey.sock", 0}));
  EXPECT_EQ(config.database, 4);
}

TEST(RedisUrlTest, ReadsAPasswordFileAsEditorsSaveIt) {
  const std::string path = testing::TempDir() + "/password";
  for (const char* text : {"s3 cret", "s3 cret\n", "s3 cret\r\n", "\xEF\xBB\xBFs3 cret\n"}) {
    std::ofstream(path) << text;
    EXPECT_EQ(ParseRedisUrl("redis://app@host?password_file=" + path)->login.password, "s3 cret");
  }
}

TEST(RedisUrlTest, SaysWhatIsWrongWithoutQuotingThePassword) {
  for (const auto& [url, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"host:6379", "begins with redis://"},
           {"redis://:hunter2@", "expected host"},
           {"redis://:hunter2@host:port", "expected host"},
           {"redis://:hunter2@host:70000", "expected host"},
           {"redis://hunter2@host", "a user needs a password"},
           {"redis://:a?hunter2@host", "%3F"},
           {"redis://a,b", "several hosts"},
           {"redis://host/one", "must be a number"},
           {"redis://host?prefx=a", "the settings are db, prefix"},
           {"redis://host?prefix={a}", "braces"},
           {"redis://host?ca=ca.pem", "need TLS"},
           {"redis://host?password_file=/no/such/file", "cannot read a password"},
           {"rediss://host?ca=/no/such/file", "cannot read PEM"},
           {"rediss://host?cert=a.pem", "go together"},
           {"redis+cluster://host/1", "only database 0"},
           {"redis+sentinel://host", "name the primary"}}) {
    const absl::Status status = ParseRedisUrl(url).status();
    EXPECT_THAT(status.message(), HasSubstr(cause)) << url;
    EXPECT_THAT(status.message(), Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace penstock
