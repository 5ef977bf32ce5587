#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "service/api/http_exchange.h"
#include "service/api/unary_call.h"
#include "service/base/event_loop.h"
#include "service/base/time.h"
#include "service/transport/limits.h"
#include "service/transport/tls_files.h"

namespace penstock {

struct GrpcPortOptions {
  // "host:port", "[v6]:port" or "unix:PATH". Port 0 picks a free one.
  std::string address;
  // If false, the gRPC library serves every call.
  bool fast_lane = true;
  TlsFiles tls;
};

struct TransportStats {
  struct LimitHits {
    // A static lower_case name, fit for a metric's label.
    std::string_view limit;
    uint64_t count = 0;
  };

  // Open now, over all listeners, by worker.
  std::vector<uint64_t> connections;
  uint64_t held_replies = 0;
  // Handshakes that failed, and changed certificates that could not be used.
  uint64_t tls_failures = 0;
  uint64_t tls_reload_failures = 0;
  // Every stated limit, in a fixed order.
  std::vector<LimitHits> limit_hits;
};

// The process's listeners, spread over its workers. A worker is one thread that
// runs one loop; a handler is only ever called on its own worker's loop.
//
// Any thread may call Stats and SetServing. The rest belongs to one thread that
// is no worker. The loops must keep running until Stop has returned.
class Transport {
 public:
  // Has the process ignore SIGPIPE, and raises its soft limit on descriptors.
  explicit Transport(const std::vector<EventLoop*>& loops, const TransportLimits& limits = {});
  // Stops without grace. Destroy the transport before its loops.
  ~Transport();

  // Each starts a listener, with one entry of handlers for each loop, and gives
  // the address that it bound. A gRPC port also serves health and reflection.
  absl::StatusOr<std::string> ServeGrpc(const GrpcPortOptions& options,
                                        std::vector<std::vector<UnaryMethod>> methods);
  absl::StatusOr<std::string> ServeHttp(std::string_view address,
                                        std::vector<HttpHandler> handlers);

  // What gRPC health says of "", "ratelimit" and each service. True at first.
  void SetServing(bool serving);

  // Stops accepting, sends GOAWAY, and lets calls in flight and held replies
  // finish for up to `grace`. Then closes what is left, waits for handlers to
  // end the calls that they still have, and destroys each on its own loop.
  void Stop(Micros grace);

  TransportStats Stats() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock
