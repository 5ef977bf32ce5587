// What a gRPC port does under either transport.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nghttp2/nghttp2.h>
#include <zlib.h>

#include <chrono>
#include <list>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "tests/net/test_client.h"
#include "tests/net/test_server.h"

namespace penstock::rpc {
namespace {

using net::Eventually;
using net::Frame;
using net::Framed;
using net::HeaderBlock;
using net::Headers;
using net::TestClient;
using net::TestServer;
using net::TestSocket;
using net::Transport;
using net::Wrapped;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::Le;
using Code = absl::StatusCode;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

constexpr std::string_view kCheck = "/grpc.health.v1.Health/Check";
constexpr std::string_view kWatch = "/grpc.health.v1.Health/Watch";
constexpr std::string_view kServing = "\x08\x01";
constexpr std::string_view kNotServing = "\x08\x02";

std::string Deflated(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::string deflated(size, '\0');
  compress(reinterpret_cast<Bytef*>(deflated.data()), &size,
           reinterpret_cast<const Bytef*>(text.data()), text.size());
  return deflated.substr(0, size);
}

class GrpcTest : public testing::TestWithParam<bool> {
 protected:
  int64_t MaxHold(const Headers& changes) {
    // The digits follow the prefix, a tag and a length.
    return std::stoll(client_.Call("MaxHold", "", changes).data.substr(7));
  }

  TestServer server_{{.held_replies = 2}, GetParam()};
  TestClient client_{server_.grpc()};
};

INSTANTIATE_TEST_SUITE_P(Transports, GrpcTest, testing::Bool(),
                         [](const auto& fast) { return fast.param ? "Fast" : "Library"; });

TEST_P(GrpcTest, AnswersAtOnceOrLater) {
  for (const char* method : {"Echo", "Later"}) {
    const TestClient::Response& response = client_.Call(method, "hello");
    EXPECT_EQ(response.status(), Code::kOk);
    EXPECT_EQ(response.data, Framed(Wrapped("hello")));
    EXPECT_EQ(response.headers.at(":status"), "200");
    EXPECT_EQ(response.headers.at("content-type"), "application/grpc");
  }
}

TEST_P(GrpcTest, CarriesMessagesFromEmptyToTheLimit) {
  for (const size_t size : {0, 1, 16'379, 16'380, 271'828, 4 << 20}) {
    const std::string message(size, 'm');
    EXPECT_TRUE(client_.Call("Echo", message).data == Framed(Wrapped(message))) << size;
  }
  EXPECT_EQ(client_.Call("Echo", std::string((4 << 20) + 1, 'm')).status(),
            Code::kResourceExhausted);
  EXPECT_EQ(server_.calls(), 6);
}

TEST_P(GrpcTest, JoinsAMessageThatIsSplitAnywhere) {
  const std::string framed = Framed("split");
  for (size_t cut = 1; cut <= framed.size(); ++cut) {
    const uint32_t id = client_.Open("Echo");
    client_.Send(id, framed.substr(0, cut), /*end=*/false);
    // Other bytes pass through the server's read buffer in between.
    ASSERT_EQ(client_.Call("Echo", std::string(300, 'o')).status(), Code::kOk);
    client_.Send(id, framed.substr(cut));
    EXPECT_EQ(client_.Await(id).data, Framed(Wrapped("split"))) << cut;
  }
}

TEST_P(GrpcTest, KeepsApartStreamsThatInterleaveInOneWrite) {
  std::string headers;
  std::string starts;
  std::string ends;
  for (int i = 0; i < 100; ++i) {
    const uint32_t id = client_.NextId();
    const std::string framed = Framed(std::to_string(id));
    headers += Frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, id, HeaderBlock("Echo"));
    starts += Frame(NGHTTP2_DATA, 0, id, framed.substr(0, 6));
    ends += Frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, id, framed.substr(6));
  }
  client_.socket().Write(headers + starts + ends);
  for (uint32_t id = 1; id < 200; id += 2) {
    EXPECT_EQ(client_.Await(id).data, Framed(Wrapped(std::to_string(id))));
  }
}

TEST_P(GrpcTest, PercentEncodesAFailure) {
  const TestClient::Response& response = client_.Call("Fail", "100% \xE2\x98\xBA\r\nno");
  EXPECT_EQ(response.status(), Code::kNotFound);
  EXPECT_EQ(response.headers.at("grpc-message"), "100%25 %E2%98%BA%0D%0Ano");
  EXPECT_EQ(response.data, "");
}

TEST_P(GrpcTest, RefusesUnknownMethods) {
  for (const char* path : {"/test.Test/echo", "/test.Other/Echo", "/"}) {
    EXPECT_EQ(client_.Call(path, "").status(), Code::kUnimplemented) << path;
  }
}

TEST_P(GrpcTest, DecompressesWithinTheLimit) {
  const Headers deflate = {{"grpc-encoding", "deflate"}};
  const std::string text(100'000, 'z');
  EXPECT_TRUE(client_.CallRaw("Echo", Framed(Deflated(text), 1), deflate).data ==
              Framed(Wrapped(text)));
  EXPECT_EQ(client_.CallRaw("Echo", Framed("plain"), deflate).data, Framed(Wrapped("plain")));
  EXPECT_EQ(client_.CallRaw(kCheck, Framed(Deflated(Wrapped("ratelimit")), 1), deflate).data,
            Framed(kServing));
  const std::string bomb = Framed(Deflated(std::string(5 << 20, 'z')), 1);
  EXPECT_EQ(client_.CallRaw("Echo", bomb, deflate).status(), Code::kResourceExhausted);
  EXPECT_EQ(client_.CallRaw(kCheck, bomb, deflate).status(), Code::kResourceExhausted);
}

TEST_P(GrpcTest, RefusesADamagedMessage) {
  EXPECT_EQ(client_.CallRaw("Echo", Framed("junk", 1), {{"grpc-encoding", "gzip"}}).status(),
            Code::kInternal);
  EXPECT_EQ(client_.CallRaw("Echo", Framed("cut short").substr(0, 8)).status(), Code::kInternal);
  EXPECT_EQ(server_.calls(), 0);
}

TEST_P(GrpcTest, AcceptsMetadataAsLargeAsEnvoyForwards) {
  EXPECT_EQ(client_.Call("Echo", "", {{"baggage", std::string(60 << 10, 'b')}}).status(),
            Code::kOk);
}

TEST_P(GrpcTest, AcceptsASocketPathAsTheAuthorityAsJavaSendsIt) {
  EXPECT_EQ(client_.Call("Echo", "", {{":authority", "/run/penstock.sock"}}).status(), Code::kOk);
}

TEST_P(GrpcTest, LeavesAMarginBeforeTheDeadline) {
  EXPECT_EQ(MaxHold({}), 30'000'000);
  EXPECT_EQ(MaxHold({{"grpc-timeout", "9999H"}}), 30'000'000);
  EXPECT_THAT(MaxHold({{"grpc-timeout", "20S"}}), AllOf(Gt(10'000'000), Le(19'902'000)));
}

TEST_P(GrpcTest, HoldsAReplyWithoutHoldingOthers) {
  const auto start = std::chrono::steady_clock::now();
  const uint32_t forever = client_.Start("Hold", "3600000");
  EXPECT_EQ(client_.Call("Hold", "50").data, Framed(Wrapped("50")));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 50ms);
  EXPECT_FALSE(client_.Seen(forever).ended);
}

TEST_P(GrpcTest, ShortensNewHoldsBeforeItStops) {
  Transport& transport = server_.transport();
  EXPECT_EQ(transport.LongestHold(), 0s);
  const uint32_t held = client_.Start("Hold", "3600000");
  ASSERT_TRUE(Eventually([&] { return server_.Held() == 1; }));
  transport.ShortenHolds(20s, 3s);
  EXPECT_THAT(MaxHold({}), AllOf(Gt(3'000'000), Le(20'000'000)));
  transport.ShortenHolds(0s, 3s);
  EXPECT_EQ(MaxHold({}), 3'000'000);
  EXPECT_THAT(transport.LongestHold(), AllOf(Gt(3000s), Le(3600s)));
  client_.Cancel(held);
  EXPECT_TRUE(Eventually([&] { return transport.LongestHold() == 0s; }));
}

TEST_P(GrpcTest, BoundsHeldRepliesAndFreesThoseCancelled) {
  std::vector<uint32_t> ids(4);
  for (uint32_t& id : ids) id = client_.Start("Hold", "3600000");
  ASSERT_TRUE(Eventually([&] { return server_.Held() == 4; }));
  EXPECT_EQ(MaxHold({}), 0);
  EXPECT_GE(server_.Hits("held_replies"), 1);
  for (const uint32_t id : ids) client_.Cancel(id);
  EXPECT_TRUE(Eventually([&] { return server_.Held() == 0; }));
  EXPECT_GT(MaxHold({}), 0);
}

TEST_P(GrpcTest, OutlivesAPeerThatLeavesBeforeTheReply) {
  const uint32_t cancelled = client_.Start("Park", "a");
  const uint32_t kept = client_.Start("Park", "b");
  {
    TestClient leaver(server_.grpc());
    leaver.Start("Park", "c");
    ASSERT_TRUE(Eventually([&] { return server_.calls() == 3; }));
  }
  client_.Cancel(cancelled);
  ASSERT_TRUE(client_.Ping());
  server_.AnswerParked();
  EXPECT_EQ(client_.Await(kept).data, Framed(Wrapped("b")));
  EXPECT_TRUE(Eventually([&] { return server_.Connections() == 1; }));
}

TEST_P(GrpcTest, ReportsHealth) {
  for (const char* name : {"", "ratelimit", "test.Test"}) {
    EXPECT_EQ(client_.Call(kCheck, Wrapped(name)).data, Framed(kServing)) << name;
  }
  EXPECT_EQ(client_.Call(kCheck, Wrapped("other")).status(), Code::kNotFound);

  const TestClient::Response& watch = client_.Seen(client_.Start(kWatch, Wrapped("ratelimit")));
  while (watch.data.size() < 7) ASSERT_TRUE(client_.ReadFrame());
  server_.SetServing(false);
  while (watch.data.size() < 14) ASSERT_TRUE(client_.ReadFrame());
  EXPECT_EQ(watch.data, Framed(kServing) + Framed(kNotServing));
  EXPECT_EQ(client_.Call(kCheck, "").data, Framed(kNotServing));
}

TEST_P(GrpcTest, WelcomesKeepalivePings) {
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(client_.Ping());
  EXPECT_EQ(client_.Call("Echo", "").status(), Code::kOk);
}

TEST_P(GrpcTest, SpreadsConnectionsOverWorkers) {
  std::list<TestClient> clients;
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(clients.emplace_back(server_.grpc()).Ping());
  EXPECT_THAT(server_.transport().Stats().connections, ElementsAre(3, 3));
  clients.pop_front();
  ASSERT_TRUE(Eventually([&] { return server_.Connections() == 5; }));
  ASSERT_TRUE(clients.emplace_back(server_.grpc()).Ping());
  EXPECT_THAT(server_.transport().Stats().connections, ElementsAre(3, 3));
}

TEST_P(GrpcTest, StopsAfterTheCallsInFlight) {
  const uint32_t parked = client_.Start("Park", "parked");
  const uint32_t held = client_.Start("Hold", "200");
  ASSERT_TRUE(Eventually([&] { return server_.calls() == 2; }));
  const std::jthread stopper([&] { server_.transport().Stop(120s); });

  while (client_.goaways().size() < 2 && client_.ReadFrame()) continue;
  server_.AnswerParked();
  ASSERT_EQ(client_.goaways().size(), 2);
  EXPECT_EQ(client_.goaways()[1].last_stream, held);
  EXPECT_EQ(client_.goaways()[1].code, NGHTTP2_NO_ERROR);
  EXPECT_FALSE(TestSocket(server_.grpc()).connected());
  EXPECT_EQ(client_.Await(parked).data, Framed(Wrapped("parked")));
  EXPECT_EQ(client_.Await(held).data, Framed(Wrapped("200")));
  EXPECT_TRUE(client_.socket().AwaitClose());
}

TEST_P(GrpcTest, StopsAtTheDeadlineWhateverIsLeft) {
  const uint32_t held = client_.Start("Hold", "3600000");
  client_.Start(kWatch, "");
  ASSERT_TRUE(Eventually([&] { return server_.Held() == 1; }));
  server_.transport().Stop(20ms);
  EXPECT_NE(client_.Await(held).status(), Code::kOk);
  EXPECT_EQ(server_.Held(), 0);
  EXPECT_EQ(server_.Connections(), 0);
}

TEST_P(GrpcTest, BoundsConnections) {
  const TestServer server({.connections = 1}, GetParam());
  {
    TestClient first(server.grpc());
    ASSERT_TRUE(first.Ping());
    EXPECT_FALSE(TestClient(server.grpc()).Ping());
    EXPECT_EQ(server.Hits("connections"), 1);
  }
  ASSERT_TRUE(Eventually([&] { return server.Connections() == 0; }));
  EXPECT_TRUE(TestClient(server.grpc()).Ping());
}

TEST_P(GrpcTest, ClosesASilentConnection) {
  const TestServer server({.slow_peer = 50ms}, GetParam());
  EXPECT_TRUE(TestSocket(server.grpc()).AwaitClose());
  EXPECT_EQ(server.Hits("slow_peer"), 1);
}

TEST_P(GrpcTest, SendsAnIdleConnectionAway) {
  const TestServer server({.idle = 100ms}, GetParam());
  TestClient client(server.grpc());
  while (client.ReadFrame()) continue;
  EXPECT_FALSE(client.goaways().empty());
}

}  // namespace
}  // namespace penstock::rpc
