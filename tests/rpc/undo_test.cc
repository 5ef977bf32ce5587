// A reply that its peer cancels is undone once, and no other reply is.

#include <gtest/gtest.h>
#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <vector>

#include "tests/net/test_client.h"
#include "tests/net/test_server.h"

namespace penstock::rpc {
namespace {

using net::BigEndian;
using net::Eventually;
using net::Frame;
using net::Headers;
using net::TestClient;
using net::TestServer;
void Reset(TestClient& client, uint32_t id, uint32_t code) {
  client.socket().Write(Frame(NGHTTP2_RST_STREAM, 0, id, BigEndian(code)));
}

// An undo is posted, so it may run just after the first ping is answered, but not after the second.
int UndoneByNow(TestServer& server, TestClient& client) {
  EXPECT_TRUE(client.Ping() && client.Ping());
  return server.undone();
}

class UndoTest : public testing::TestWithParam<bool> {
 protected:
  TestServer server_{{}, /*fast_lane=*/GetParam()};
  TestClient client_{server_.grpc()};
};

INSTANTIATE_TEST_SUITE_P(BothTransports, UndoTest, testing::Bool());

TEST_P(UndoTest, ACallCancelledBeforeItsReply) {
  const uint32_t id = client_.Start("Park", "");
  ASSERT_TRUE(Eventually([&] { return server_.calls() == 1; }));
  Reset(client_, id, NGHTTP2_NO_ERROR);
  EXPECT_EQ(UndoneByNow(server_, client_), 0);
  server_.AnswerParked();
  EXPECT_TRUE(Eventually([&] { return server_.undone() == 1; }));
}

TEST_P(UndoTest, ACallCancelledWhileItsReplyIsHeld) {
  const uint32_t id = client_.Start("Hold", "25000");
  ASSERT_TRUE(Eventually([&] { return server_.Held() == 1; }));
  client_.Cancel(id);
  EXPECT_TRUE(Eventually([&] { return server_.undone() == 1; }));
}

TEST_P(UndoTest, NotAFinishedCallWhosePeerTidiesUpOrLeaves) {
  for (const uint32_t code : {NGHTTP2_NO_ERROR, NGHTTP2_STREAM_CLOSED}) {
    const uint32_t id = client_.Start("Echo", "");
    ASSERT_EQ(client_.Await(id).status(), absl::StatusCode::kOk);
    Reset(client_, id, code);
  }
  ASSERT_EQ(TestClient(server_.grpc()).Call("Echo", "").status(), absl::StatusCode::kOk);
  ASSERT_TRUE(Eventually([&] { return server_.Connections() == 1; }));
  EXPECT_EQ(UndoneByNow(server_, client_), 0);
}

TEST(LateUndoTest, ACancelThatCrossesTheReplyCountsOnce) {
  TestServer server;
  TestClient client(server.grpc());
  const auto cancel_late = [&](uint32_t code, const Headers& headers) {
    const uint32_t id = client.Start("Echo", "", headers);
    client.Await(id);
    client.Call("Echo", "");
    Reset(client, id, code);
    Reset(client, id, code);
    return UndoneByNow(server, client);
  };
  EXPECT_EQ(cancel_late(NGHTTP2_CANCEL, {}), 1);
  EXPECT_EQ(cancel_late(NGHTTP2_INTERNAL_ERROR, {}), 2);
  EXPECT_EQ(cancel_late(NGHTTP2_NO_ERROR, {{"x-envoy-internal", "true"}}), 3);
}

TEST(LateUndoTest, RemembersAsManyRepliesAsCanBeUnread) {
  TestServer server({.streams = 4});
  TestClient client(server.grpc());
  std::vector<uint32_t> ids;
  for (int i = 0; i < 10; ++i) client.Await(ids.emplace_back(client.Start("Echo", "")));
  for (const uint32_t id : ids) client.Cancel(id);
  EXPECT_EQ(UndoneByNow(server, client), 4);
}

}  // namespace
}  // namespace penstock::rpc
