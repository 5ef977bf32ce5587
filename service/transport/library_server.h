#pragma once

#include <memory>
#include <span>
#include <vector>

#include "service/api/unary_call.h"
#include "service/base/event_loop.h"
#include "service/base/time.h"
#include "service/transport/limits.h"
#include "service/transport/unique_fd.h"
#include "service/transport/worker.h"

namespace penstock::transport {

// An in-process grpc::Server with no port of its own. It holds health,
// reflection and every unary method, whose calls it hands to the workers in turn.
// It costs threads and memory, so it starts when it is first needed.
class LibraryServer {
 public:
  struct Handlers {
    Worker* worker = nullptr;
    // The same paths, in the same order, for every worker.
    std::span<UnaryMethod> methods;
  };

  // `control` is the loop on which the server starts and stops.
  LibraryServer(EventLoop& control, std::vector<Handlers> handlers, const TransportLimits& limits);
  // Only after Shutdown, and after the workers have run what it posted to them.
  ~LibraryServer();

  // On the control loop. Does nothing if it has started or shut down.
  void Start();

  // A new connection to the server; not valid if descriptors have run out. Any
  // thread may call it.
  UniqueFd Connect();

  // Any thread may call it.
  void SetServing(bool serving);

  // On the control loop. Sends GOAWAY, cancels the calls that are left after
  // `grace`, and blocks until their handlers have ended them.
  void Shutdown(Micros grace);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock::transport
