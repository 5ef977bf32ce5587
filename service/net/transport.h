#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "service/base/event_loop.h"
#include "service/base/time.h"
#include "service/net/counters.h"
#include "service/net/limits.h"
#include "service/net/listener.h"
#include "service/net/port.h"
#include "service/net/tls_files.h"

namespace penstock::net {

struct TransportStats {
  struct LimitHits {
    // A static lower_case name, fit for a metric's label.
    std::string_view limit;
    uint64_t count = 0;
  };

  // The connections that are open now on all ports, by worker.
  std::vector<uint64_t> connections;
  uint64_t held_replies = 0;
  // Handshakes that failed, and changed certificates that could not be used.
  uint64_t tls_failures = 0;
  uint64_t tls_reload_failures = 0;
  // Every stated limit, in a fixed order.
  std::vector<LimitHits> limit_hits;
};

// The process's ports, whose connections are spread over its workers. A worker is one thread that
// runs one loop, and a handler is only ever called on its own worker.
//
// Any thread may call Stats. The other methods belong to one thread that is not a worker. The loops
// must keep running until Stop has returned.
class Transport {
 public:
  // Raises the process's soft limit on descriptors.
  explicit Transport(const std::vector<EventLoop*>& loops, const TransportLimits& limits = {});
  // Stops without grace. Destroy the transport before its loops.
  ~Transport();

  // Returns what a Protocol is constructed with.
  ServingThreads& threads() { return threads_; }

  // Starts to accept the listener's connections, or fails if the TLS files cannot be used. Either
  // way, the protocol lives as long as the transport.
  absl::Status Serve(std::unique_ptr<Listener> listener, const TlsFiles& tls_files,
                     std::unique_ptr<Protocol> protocol);

  // Prepares to stop after `delay`. From now on a reply is held only until then, or for
  // `always_allowed` at most; handlers refuse a call whose turn is further away.
  void ShortenHolds(Micros delay, Micros always_allowed);

  // Returns the time until every reply that is held now has been sent, at most.
  Micros LongestHold() const;

  // Stops accepting, sends GOAWAY, and lets calls in flight and held replies finish for up to
  // `grace`. Then it closes what is left, waits for handlers to end the calls that they still have,
  // and destroys each handler on its own worker.
  void Stop(Micros grace);

  TransportStats Stats() const;

 private:
  void EndConnections(SteadyTime deadline);

  // By worker.
  std::vector<Counters> counters_;
  ServingThreads threads_;
  std::vector<std::unique_ptr<Protocol>> protocols_;
  std::list<Port> ports_;
  // Runs the control loop, until Stop.
  std::thread control_thread_;
};

}  // namespace penstock::net
