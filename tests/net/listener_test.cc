#include "service/net/listener.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <string>

#include "tests/net/test_client.h"

namespace penstock::net {
namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;

std::string ErrorOf(const std::string& address) {
  return std::string(Listener::Open(address).status().message());
}

bool Exists(const char* path) { return access(path, F_OK) == 0; }

TEST(ListenerTest, ReportsThePortThatItBound) {
  const auto listener = Listener::Open("localhost:0").value();
  EXPECT_THAT(listener->address(), MatchesRegex("127.0.0.1:[1-9][0-9]+"));
  EXPECT_TRUE(TestSocket(listener->address()).connected());
  EXPECT_EQ(ErrorOf(listener->address()),
            "cannot listen on " + listener->address() + ": bind: Address already in use");
}

TEST(ListenerTest, TakesIpv6InBrackets) {
  // Unlike ::1, this needs no IPv6 address on the machine.
  const auto listener = Listener::Open("[::ffff:127.0.0.1]:0").value();
  EXPECT_THAT(listener->address(), MatchesRegex(R"(\[::ffff:127.0.0.1\]:[1-9][0-9]+)"));
  EXPECT_TRUE(TestSocket(listener->address()).connected());
}

TEST(ListenerTest, ExplainsAMalformedAddress) {
  for (const char* address : {"", "8081", "localhost", "localhost:", "localhost:65536",
                              "localhost:-1", "::1:8081", "http://localhost:8081"}) {
    EXPECT_THAT(ErrorOf(address), HasSubstr("expected HOST:PORT")) << address;
  }
  EXPECT_THAT(ErrorOf("unix:"), HasSubstr("1 to 107 bytes"));
  EXPECT_THAT(ErrorOf("unix:" + std::string(108, 'x')), HasSubstr("1 to 107 bytes"));
  EXPECT_THAT(ErrorOf("unix:absent/a.sock"), HasSubstr("No such file"));
}

TEST(ListenerTest, ReplacesOnlyAStaleSocket) {
  ASSERT_EQ(mknod("stale.sock", S_IFSOCK | 0600, 0), 0);
  {
    const auto listener = Listener::Open("unix:stale.sock").value();
    EXPECT_THAT(ErrorOf("unix:stale.sock"), HasSubstr("another process listens"));
    EXPECT_TRUE(TestSocket(listener->address()).connected());
  }
  EXPECT_FALSE(Exists("stale.sock"));

  std::ofstream("notes.txt") << "precious";
  EXPECT_THAT(ErrorOf("unix:notes.txt"), HasSubstr("is no socket"));
  EXPECT_TRUE(Exists("notes.txt"));
}

}  // namespace
}  // namespace penstock::net
