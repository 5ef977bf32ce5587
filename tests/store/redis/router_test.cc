#include "service/store/redis/router.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <hiredis/hiredis.h>
#include <netdb.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <optional>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/store/redis/valkey.h"

namespace {

std::atomic<bool> dns_hangs = false;
std::atomic<bool> dns_fails = false;

}  // namespace

// Stands in for DNS: "3-1.test" has the addresses 127.0.0.3 and 127.0.0.1.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  std::string_view hosts = name;
  if (!absl::ConsumeSuffix(&hosts, ".test") || (hints->ai_flags & AI_NUMERICHOST) != 0) {
    return real(name, service, hints, found);
  }
  dns_hangs.wait(true);
  if (dns_fails) return EAI_AGAIN;
  for (const std::string_view host : absl::StrSplit(hosts, '-')) {
    real(("127.0.0." + std::string(host)).c_str(), service, hints, found);
    found = &(*found)->ai_next;
  }
  return 0;
}

namespace penstock {
namespace {

using testing::HasSubstr;

class RouterTest : public testing::Test {
 protected:
  void Connect(const std::string& url, Micros timeout = std::chrono::seconds(30)) {
    RedisConfig config = PatientConfig(url);
    config.timeout = timeout;
    router_.emplace(loop_, config, "return redis.call('INCR', KEYS[1])");
  }

  SendResult Increment(size_t lane = 0) {
    std::optional<SendResult> ended;
    ScriptCall call = {.lane = lane,
                       .arguments = {"1", router_->keyspace().first_key(lane)},
                       .on_end = [&](SendResult result, const redisReply*) { ended = result; }};
    if (!router_->IsUp(lane)) return SendResult::kNotRun;
    router_->Run(call);
    RunUntil(loop_, [&] { return ended.has_value(); });
    return ended.value_or(SendResult::kUnknown);
  }

  void AwaitService() {
    RunUntil(loop_, [this] { return Increment() == SendResult::kDone; });
  }

  void DropConnection(const Valkey& valkey) {
    const int64_t before = router_->failures();
    valkey.Run({"CLIENT", "KILL", "TYPE", "normal"});
    RunUntil(loop_, [&] { return router_->failures() > before; });
  }

  EventLoop loop_;
  std::optional<Router> router_;
};

TEST_F(RouterTest, PassesOverAddressesThatAreDeadOrSilent) {
  const Valkey& valkey = EmptyValkey();
  const int silent = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_port = htons(std::stoi(valkey.port())),
                         .sin_addr = {inet_addr("127.0.0.2")}};
  ASSERT_EQ(bind(silent, reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  ASSERT_EQ(listen(silent, 1), 0);
  Connect("redis://3-2-1.test:" + valkey.port());
  EXPECT_EQ(Increment(), SendResult::kDone);
  EXPECT_EQ(router_->failures(), 0);
  close(silent);
}

TEST_F(RouterTest, OutwaitsSlowDnsWithoutBlockingItsLoop) {
  dns_hangs = true;
  Connect("redis://1.test:" + EmptyValkey().port(), std::chrono::milliseconds(15));
  EXPECT_EQ(Increment(), SendResult::kNotRun);
  EXPECT_THAT(router_->problem(), HasSubstr("slow to resolve"));
  dns_hangs = false;
  dns_hangs.notify_all();
  AwaitService();
}

TEST_F(RouterTest, ReconnectsWhileDnsIsDown) {
  const Valkey& valkey = EmptyValkey();
  Connect("redis://1.test:" + valkey.port());
  AwaitService();
  dns_fails = true;
  DropConnection(valkey);
  AwaitService();
  dns_fails = false;
}

TEST_F(RouterTest, ReadsARotatedPasswordOnReconnecting) {
  const Valkey valkey;
  const std::string path = testing::TempDir() + "/rotated";
  for (const std::string password : {"first", "second"}) {
    valkey.Run({"ACL", "SETUSER", "app", "on", "resetpass", ">" + password, "~*", "+@all"});
    std::ofstream(path) << password;
    if (!router_) Connect("redis://app@127.0.0.1:" + valkey.port() + "?password_file=" + path);
    AwaitService();
    DropConnection(valkey);
  }
}

TEST_F(RouterTest, KnowsThatAStoreWithTooFewReplicasRanNothing) {
  const Valkey valkey;
  Connect(valkey.url());
  ASSERT_EQ(Increment(), SendResult::kDone);
  valkey.Run({"CONFIG", "SET", "min-replicas-to-write", "1"});
  EXPECT_EQ(Increment(), SendResult::kNotRun);
  EXPECT_THAT(router_->problem(), HasSubstr("NOREPLICAS"));
  valkey.Run({"CONFIG", "SET", "min-replicas-to-write", "0"});
  AwaitService();
  EXPECT_EQ(valkey.Run({"GET", router_->keyspace().first_key(0)}), "2");
}

TEST_F(RouterTest, KnowsThatAStoreThatCannotSaveRanNothing) {
  const std::string name = "blocked-" + std::to_string(getpid());
  const Valkey valkey({"--dbfilename", name, "--save", "3600 1"});
  Connect(valkey.url());
  ASSERT_EQ(Increment(), SendResult::kDone);
  std::filesystem::create_directory(testing::TempDir() + "/" + name);
  valkey.Run({"BGSAVE"});
  RunUntil(loop_, [&] { return valkey.Run({"SET", "a", "b"}).starts_with("MISCONF"); });
  EXPECT_EQ(Increment(), SendResult::kNotRun);
  EXPECT_THAT(router_->problem(), HasSubstr("MISCONF"));
}

TEST_F(RouterTest, FollowsAClusterBehindAPlainUrl) {
  ValkeyCluster& cluster = EmptyCluster();
  Connect(cluster.node(1).url());
  AwaitService();
  ASSERT_EQ(router_->keyspace().lane_count(), Keyspace::kMaxLanes);
  for (size_t lane = 1; lane < Keyspace::kMaxLanes; ++lane) {
    EXPECT_EQ(Increment(lane), SendResult::kDone) << router_->problem();
  }
  EXPECT_EQ(router_->config().topology, RedisConfig::Topology::kCluster);
}

TEST(ReplyTest, ReadsAWholeNumberInEveryFormThatStoresSend) {
  const auto read = [](std::string_view wire) {
    redisReader* reader = redisReaderCreate();
    redisReaderFeed(reader, wire.data(), wire.size());
    void* reply = nullptr;
    redisReaderGetReply(reader, &reply);
    const std::optional<int64_t> number = IntegerOf(*static_cast<redisReply*>(reply));
    freeReplyObject(reply);
    redisReaderFree(reader);
    return number;
  };
  for (const char* wire : {":1798761600000001\r\n", "$16\r\n1798761600000001\r\n",
                           "$21\r\n1.798761600000001e+15\r\n", ",1798761600000001.0\r\n"}) {
    EXPECT_EQ(read(wire), 1'798'761'600'000'001) << wire;
  }
  for (const char* wire : {"$-1\r\n", "*0\r\n", "+OK\r\n", ",1.5\r\n", ",inf\r\n", "+nan\r\n"}) {
    EXPECT_EQ(read(wire), std::nullopt) << wire;
  }
}

}  // namespace
}  // namespace penstock
