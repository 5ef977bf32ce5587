#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "service/base/event_loop.h"
#include "service/transport/counters.h"

struct evconnlistener;

namespace penstock::transport {

// Counts one listener's connections by worker. Thread-safe.
class Balancer {
 public:
  struct Vacate {
    void operator()(std::atomic<size_t>* open) const { --*open; }
  };
  // One connection's place in the count.
  using Seat = std::unique_ptr<std::atomic<size_t>, Vacate>;

  Balancer(size_t workers, size_t max_connections)
      : open_(workers), max_connections_(max_connections) {}

  // The worker with the fewest connections; `preferred` if it is among them.
  size_t LeastLoaded(size_t preferred = 0) const;

  // Null if the listener has all the connections that it may.
  Seat Admit(size_t worker);

 private:
  std::vector<std::atomic<size_t>> open_;
  size_t max_connections_;
};

// Whether the process is down to its last few descriptors. Those are kept from
// connections, for state files, rule files, the store and the gRPC library.
bool DescriptorsAreScarce();

// Rests a listener while descriptors are scarce or accept fails. The socket stays
// readable, so the loop would otherwise spin. Belongs to the listener's loop, and
// must be destroyed before the listener.
class AcceptBackoff {
 public:
  AcceptBackoff(EventLoop& loop, evconnlistener* listener, Counters& counters);
  ~AcceptBackoff();

  // To be called after each accept. True if the listener now rests.
  bool RestIfScarce();

 private:
  void Rest();
  void Resume();

  evconnlistener* listener_;
  Counters& counters_;
  Timer resume_;
};

}  // namespace penstock::transport
