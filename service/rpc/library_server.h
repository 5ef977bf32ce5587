#pragma once

#include <memory>
#include <span>
#include <vector>

#include "service/base/event_loop.h"
#include "service/base/time.h"
#include "service/net/connection.h"
#include "service/net/limits.h"
#include "service/net/unique_fd.h"
#include "service/rpc/unary_call.h"

namespace penstock::rpc {

// An in-process grpc::Server with no port of its own. It holds health,
// reflection and every unary method, whose calls it hands to the workers in turn.
// It costs threads and memory, so it starts when it is first needed.
class LibraryServer {
 public:
  struct Handlers {
    net::ConnectionGroup* group = nullptr;
    // The same paths, in the same order, for every worker.
    std::span<UnaryMethod> methods;
  };

  // `control` is the loop on which the server starts and stops.
  LibraryServer(EventLoop& control, std::vector<Handlers> handlers, const TransportLimits& limits);
  // Destroy the server only after Shutdown, and after the workers have run what it posted to them.
  ~LibraryServer();

  // Starts the server, unless it has started or shut down. Call it on the control loop.
  void Start();

  // Returns a new connection to the server, which is not valid if descriptors have run out. Any
  // thread may call it.
  net::UniqueFd Connect();

  // Any thread may call it.
  void SetServing(bool serving);

  // Sends GOAWAY, cancels the calls that are left after `grace`, and blocks until their handlers
  // have ended them. Call it on the control loop.
  void Shutdown(Micros grace);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::rpc
