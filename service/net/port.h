#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/base/event_loop.h"
#include "service/net/accepting.h"
#include "service/net/connection.h"
#include "service/net/counters.h"
#include "service/net/limits.h"
#include "service/net/listener.h"
#include "service/net/tls.h"

namespace penstock::net {

// The threads that serve a transport's ports.
struct ServingThreads {
  // Runs `task` on each worker in turn, passing its index, and waits for it.
  void OnEachWorker(absl::FunctionRef<void(size_t)> task) const {
    for (size_t index = 0; index < groups.size(); ++index) {
      groups[index]->loop().PostAndWait([task, index] { task(index); });
    }
  }

  TransportLimits limits;
  // By worker.
  std::vector<std::unique_ptr<ConnectionGroup>> groups;
  // The transport's own loop, which accepts connections and does what must not stall a worker.
  EventLoop control;
  Counters control_counters;
};

// What a port speaks: it makes the connections, and owns the handlers that they call.
class Protocol {
 public:
  virtual ~Protocol() = default;

  virtual TlsMode tls_mode() const = 0;

  // Makes a connection. It runs on the worker that has this index.
  virtual std::unique_ptr<Connection> Connect(size_t index, Accepted accepted) = 0;

  // Gives the calls in flight `grace` to finish. Every port has stopped accepting by then, so it
  // may block the control loop.
  virtual void BeginShutdown(Micros grace) = 0;

  // Destroys each handler on its own worker. No connection is left by then.
  virtual void FinishShutdown() = 0;
};

// Accepts one listener's connections on the control loop, and gives each to the worker that has the
// fewest. It also reloads the listener's certificate. It must outlive the connections.
class Port {
 public:
  // `tls` is loaded, or null.
  Port(ServingThreads& threads, std::unique_ptr<Listener> listener, std::unique_ptr<TlsContext> tls,
       Protocol& protocol);

  // Closes the listener. Call it before the port is destroyed.
  void StopAccepting();

 private:
  void OnAccept(UniqueFd fd);
  void RefreshTls();

  ServingThreads& threads_;
  Protocol& protocol_;
  Balancer balancer_;

  // These belong to the control loop.
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<TlsContext> tls_;
  std::optional<Acceptor> acceptor_;
  std::optional<Timer> tls_refresher_;
};

}  // namespace penstock::net
