// A whole server, with every kind of thread busy at once, so that ThreadSanitizer sees them meet.

#include "service/server/server.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "penstock/v1/admin.pb.h"
#include "penstock/v1/rate_limiter.pb.h"
#include "service/base/event_loop.h"
#include "service/rpc/grpc_wire.h"
#include "service/server/options.h"
#include "tests/net/test_client.h"
#include "tests/net/test_server.h"

namespace penstock {
namespace {

using net::Eventually;
using net::TestClient;
using net::TestSocket;
using ::testing::StartsWith;

constexpr int kLimit = 100'000;
constexpr int kRounds = 10;

template <typename Response>
Response Call(TestClient& client, std::string_view method,
              const google::protobuf::MessageLite& request) {
  const TestClient::Response& reply =
      client.Call(absl::StrCat("/penstock.v1.", method), request.SerializeAsString());
  Response response;
  EXPECT_EQ(reply.status(), absl::StatusCode::kOk) << method;
  if (reply.status() == absl::StatusCode::kOk) {
    EXPECT_TRUE(response.ParseFromString(reply.data.substr(rpc::kPrefixBytes)));
  }
  return response;
}

v1::ShouldRateLimitResponse Check(TestClient& client, std::string_view key, bool peek = false) {
  v1::ShouldRateLimitRequest request;
  request.set_key(key);
  request.set_peek(peek);
  return Call<v1::ShouldRateLimitResponse>(client, "RateLimiter/ShouldRateLimit", request);
}

// Returns the status line of the response.
std::string Get(const std::string& address, std::string_view path) {
  TestSocket socket(address);
  socket.Write(absl::StrCat("GET ", path, " HTTP/1.0\r\nAuthorization: steady\r\n\r\n"));
  return socket.ReadThrough("\r\n");
}

class ServerTest : public testing::TestWithParam<ServeOptions::Transport> {
 protected:
  ServerTest() {
    CHECK(mkdtemp(directory_.data()) != nullptr);
    options_.config = {directory_ + "/rules.yaml"};
    options_.grpc = Address("grpc");
    options_.http = Address("http");
    options_.dashboard = Address("dashboard");
    options_.admin = Address("admin");
    options_.state_dir = directory_ + "/state";
    options_.snapshot_interval = std::chrono::milliseconds(20);
    options_.threads = 2;
    options_.transport = GetParam();
    WriteRules(kLimit);
  }

  ~ServerTest() override {
    loop_.Stop();
    thread_.join();
    std::filesystem::remove_all(directory_);
  }

  std::string Address(std::string_view name) const {
    return absl::StrCat("unix:", directory_, "/", name);
  }

  void WriteRules(int limit) const {
    std::ofstream(directory_ + "/new")
        << "{domain: api, rules: [{name: key, per: [key], limit: " << limit
        << "/year, algorithm: sliding_counter}]}";
    std::filesystem::rename(directory_ + "/new", options_.config[0]);
  }

  void Start() {
    loop_.PostAndWait([this] { CHECK_OK(server_.emplace(options_, loop_).Start()); });
  }

  void Stop() {
    loop_.PostAndWait([this] {
      CHECK_OK(server_->Stop());
      server_.reset();
    });
  }

  // Bans a key and lifts the ban, with the other admin calls in between.
  static void Administer(TestClient& admin, TestClient& decisions) {
    v1::SetOverrideRequest ban;
    ban.mutable_subject()->set_key("other");
    ban.mutable_change()->set_ban(true);
    Call<v1::SetOverrideResponse>(admin, "Admin/SetOverride", ban);
    EXPECT_EQ(Check(decisions, "other").verdict(), v1::VERDICT_REFUSE);

    v1::ClearOverrideRequest clear;
    *clear.mutable_subject() = ban.subject();
    EXPECT_TRUE(Call<v1::ClearOverrideResponse>(admin, "Admin/ClearOverride", clear).cleared());
    EXPECT_EQ(Check(decisions, "other").verdict(), v1::VERDICT_ALLOW);

    v1::ResetRequest reset;
    *reset.mutable_subject() = ban.subject();
    EXPECT_EQ(Call<v1::ResetResponse>(admin, "Admin/Reset", reset).buckets_size(), 1);

    v1::GetUsageRequest usage;
    usage.mutable_subject()->set_key("steady");
    EXPECT_EQ(Call<v1::GetUsageResponse>(admin, "Admin/GetUsage", usage).buckets_size(), 1);
    Call<v1::ListTopCallersResponse>(admin, "Admin/ListTopCallers", v1::ListTopCallersRequest());
  }

  // Not the test's own directory, whose path is too long for a Unix socket.
  std::string directory_ = "/tmp/penstock-test-XXXXXX";
  ServeOptions options_;
  EventLoop loop_;
  std::optional<Server> server_;
  std::thread thread_{[this] { loop_.Run(); }};
};

INSTANTIATE_TEST_SUITE_P(Transports, ServerTest,
                         testing::Values(ServeOptions::Transport::kFast,
                                         ServeOptions::Transport::kGrpc));

TEST_P(ServerTest, CountsEachCallOnceThroughReloadsAdminCallsAndARestart) {
  Start();
  std::atomic<int> admitted = 0;
  {
    // A bound on the calls keeps them under the limit, however slow the rest is.
    const auto go_on = [&admitted](const std::stop_token& stop) {
      return !stop.stop_requested() && admitted < kLimit / 2;
    };
    const std::jthread over_grpc([&](const std::stop_token& stop) {
      TestClient client(options_.grpc);
      for (; go_on(stop); ++admitted)
        ASSERT_EQ(Check(client, "steady").verdict(), v1::VERDICT_ALLOW);
    });
    const std::jthread over_http([&](const std::stop_token& stop) {
      for (; go_on(stop); ++admitted) {
        ASSERT_THAT(Get(options_.http, "/auth/api"), StartsWith("HTTP/1.0 200"));
      }
    });

    TestClient admin(options_.admin);
    TestClient decisions(options_.grpc);
    for (int round = 1; round <= kRounds; ++round) {
      WriteRules(kLimit + round);
      loop_.Post([this] { server_->Reload(); });
      Administer(admin, decisions);
      EXPECT_THAT(Get(options_.http, "/metrics"), StartsWith("HTTP/1.0 200"));
      EXPECT_THAT(Get(options_.dashboard, "/api/overview/hour"), StartsWith("HTTP/1.0 200"));
      EXPECT_TRUE(Eventually([&] {
        return admitted >= round * 10 &&
               std::cmp_equal(Check(decisions, "other", true).limit(), kLimit + round);
      }));
    }
  }
  Stop();
  Start();
  {
    TestClient client(options_.grpc);
    EXPECT_EQ(Check(client, "steady", /*peek=*/true).remaining(), kLimit + kRounds - admitted);
  }
  Stop();
}

}  // namespace
}  // namespace penstock
