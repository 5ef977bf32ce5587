// Feeds bytes to an HTTP/1.1 connection. The input's first byte says how they are split into reads.

#include <event2/event.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/log/check.h"
#include "service/base/event_loop.h"
#include "service/net/http_connection.h"

namespace penstock::net {
namespace {

// Small enough for an input to reach.
constexpr TransportLimits kLimits = {
    .header_bytes = 256, .http_body_bytes = 256, .buffered_bytes = 2048};

void Feed(std::string_view bytes, size_t step) {
  EventLoop loop;
  Counters counters;
  ConnectionGroup group(loop, kLimits, counters);
  HttpHandler handler = [&loop](HttpExchange& exchange) {
    CHECK(exchange.body().size() <= kLimits.http_body_bytes);
    CHECK(exchange.headers("transfer-encoding").empty() ||
          exchange.headers("content-length").empty());
    if (exchange.target() == "/later") {
      loop.Post([&exchange] { exchange.Respond({}, {}); });
    } else {
      exchange.Respond({.body = exchange.body()}, Micros(exchange.target() == "/held" ? 1 : 0));
    }
  };
  const auto turn = [&loop] { event_base_loop(loop.base(), EVLOOP_NONBLOCK | EVLOOP_ONCE); };

  std::array<int, 2> ends{};
  PCHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  group.Adopt(std::make_unique<HttpConnection>(group, Accepted{.fd = UniqueFd(ends[0])}, handler));
  {
    const UniqueFd peer(ends[1]);
    for (size_t at = 0; at < bytes.size(); at += step) {
      const std::string_view part = bytes.substr(at, step);
      send(peer.get(), part.data(), part.size(), MSG_NOSIGNAL);
      turn();
    }
    if (step % 2 == 0) group.DrainAll();
  }
  // A connection that outlived its peer would hang here.
  while (counters.connections > 0) turn();
  CHECK(counters.held_replies == 0);
}

}  // namespace
}  // namespace penstock::net

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0)
    penstock::net::Feed({reinterpret_cast<const char*>(data) + 1, size - 1}, data[0] + 1);
  return 0;
}
