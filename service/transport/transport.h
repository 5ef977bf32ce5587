#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "service/api/http_exchange.h"
#include "service/api/unary_call.h"
#include "service/base/event_loop.h"
#include "service/base/time.h"
#include "service/transport/limits.h"
#include "service/transport/listener.h"
#include "service/transport/tls_files.h"

namespace penstock {

struct GrpcPortOptions {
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
  // Raises the process's soft limit on descriptors.
  explicit Transport(const std::vector<EventLoop*>& loops, const TransportLimits& limits = {});
  // Stops without grace. Destroy the transport before its loops.
  ~Transport();

  // Each starts to accept a listener's connections, with one entry of handlers for each loop. They
  // fail if the TLS files cannot be used. A gRPC port also serves health and reflection. An HTTP
  // port that has TLS takes plain text too, and leaves it to the handler to require a certificate.
  absl::Status ServeGrpc(std::unique_ptr<transport::Listener> listener,
                         const GrpcPortOptions& options,
                         std::vector<std::vector<UnaryMethod>> methods);
  absl::Status ServeHttp(std::unique_ptr<transport::Listener> listener, const TlsFiles& tls_files,
                         std::vector<HttpHandler> handlers);

  // What gRPC health says of "", "ratelimit" and each service. True at first.
  void SetServing(bool serving);

  // Prepares to stop after `delay`. From now on a reply is held only until then, or for
  // `always_allowed` at most; handlers refuse a call whose turn is further away.
  void ShortenHolds(Micros delay, Micros always_allowed);

  // Returns the time until every reply that is held now has been sent, at most.
  Micros LongestHold() const;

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
