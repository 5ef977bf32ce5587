#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/net/counters.h"
#include "service/net/listener.h"
#include "service/net/unique_fd.h"

struct evconnlistener;

namespace penstock::net {

// Counts one listener's connections by worker. Thread-safe.
class Balancer {
 public:
  struct Decrement {
    void operator()(std::atomic<size_t>* open) const { --*open; }
  };
  // Counts one connection for as long as it exists.
  using Registration = std::unique_ptr<std::atomic<size_t>, Decrement>;

  Balancer(size_t workers, size_t max_connections)
      : open_(workers), max_connections_(max_connections) {}

  // Returns the worker with the fewest connections.
  size_t LeastLoaded() const;

  // Counts a new connection, or returns null if the listener already has as many as it may.
  Registration Admit(size_t worker);

 private:
  std::vector<std::atomic<size_t>> open_;
  size_t max_connections_;
};

// Returns whether the process is down to its last few descriptors. Connections may not use those:
// they are for state files, rule files, the store and the gRPC library.
bool DescriptorsAreScarce();

// Accepts a listener's connections on one loop, to which it belongs. It pauses while descriptors
// are scarce or accept fails: the socket stays readable, so the loop would otherwise spin.
class Acceptor {
 public:
  // `listener` and `counters` must outlive the acceptor.
  Acceptor(EventLoop& loop, const Listener& listener, Counters& counters,
           absl::AnyInvocable<void(UniqueFd)> on_accept);

 private:
  void Pause();
  void Resume();

  Counters& counters_;
  absl::AnyInvocable<void(UniqueFd)> on_accept_;
  std::unique_ptr<evconnlistener, void (*)(evconnlistener*)> events_;
  Timer resumer_;
};

}  // namespace penstock::net
