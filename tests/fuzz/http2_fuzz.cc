// Feeds a fast-lane connection. The first byte is how many of the rest come in each read.

#include <event2/event.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "google/protobuf/wrappers.pb.h"
#include "service/rpc/fast_connection.h"

namespace penstock::rpc {
namespace {

using std::string_view_literals::operator""sv;

// The preface and an empty SETTINGS frame.
constexpr std::string_view kGreeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"sv;

// Small enough for an input to reach.
constexpr TransportLimits kLimits = {
    .streams = 8, .message_bytes = 4096, .header_bytes = 512, .buffered_bytes = 16'384};

void Echo(UnaryCall& call, Micros hold) {
  CHECK(call.request().size() <= kLimits.message_bytes);
  google::protobuf::BytesValue reply;
  reply.set_value(call.request());
  call.Reply(reply, hold);
}

// One worker, run by hand. A second lane stands in for the gRPC library.
class Rig {
 public:
  Rig() {
    methods_.push_back({"/relayed", [](UnaryCall& call) { Echo(call, {}); }});
    methods_.push_back({"/now", [](UnaryCall& call) { Echo(call, {}); }});
    methods_.push_back({"/held", [](UnaryCall& call) { Echo(call, call.max_hold()); }});
    methods_.push_back(
        {"/fail", [](UnaryCall& call) { call.Fail(absl::NotFoundError(call.request())); }});
    methods_.push_back({"/later", [this](UnaryCall& call) {
                          loop_.Post([&call] { call.Reply(google::protobuf::BytesValue(), {}); });
                        }});
    library_.methods = std::span(methods_).first(1);
    library_.connect_to_library = [] { return net::UniqueFd(); };
    lane_.methods = std::span(methods_).subspan(1);
    lane_.connect_to_library = [this] { return Connect(library_); };
  }

  void Feed(std::string_view bytes, size_t step) {
    {
      const net::UniqueFd peer = Connect(lane_);
      Deliver(peer, kGreeting);
      for (size_t at = 0; at < bytes.size(); at += step) Deliver(peer, bytes.substr(at, step));
      if (step % 2 == 0) group_.DrainAll();
      for (int i = 0; i < 4; ++i) Turn();
    }
    // A connection that outlived its peer would hang here.
    while (counters_.connections > 0) Turn();
    CHECK(counters_.held_replies == 0);
  }

 private:
  net::UniqueFd Connect(FastLane& lane) {
    std::array<int, 2> ends{};
    PCHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    group_.Adopt(std::make_unique<FastConnection>(
        group_, net::Accepted{.fd = net::UniqueFd(ends[0])}, lane));
    return net::UniqueFd(ends[1]);
  }

  void Deliver(const net::UniqueFd& peer, std::string_view bytes) {
    send(peer.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    Turn();
  }

  void Turn() { event_base_loop(loop_.base(), EVLOOP_NONBLOCK | EVLOOP_ONCE); }

  EventLoop loop_;
  net::Counters counters_;
  std::vector<UnaryMethod> methods_;
  FastLane library_;
  FastLane lane_;
  net::ConnectionGroup group_{loop_, kLimits, counters_};
};

}  // namespace
}  // namespace penstock::rpc

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  penstock::rpc::Rig().Feed({reinterpret_cast<const char*>(data) + 1, size - 1},
                            size_t{data[0]} + 1);
  return 0;
}
