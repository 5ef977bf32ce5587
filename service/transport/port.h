#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "service/base/event_loop.h"
#include "service/transport/accepting.h"
#include "service/transport/counters.h"
#include "service/transport/limits.h"
#include "service/transport/listener.h"
#include "service/transport/tls.h"
#include "service/transport/worker.h"

namespace penstock::transport {

// The threads that serve a transport's ports.
struct Crew {
  // Runs `task` on each worker in turn, passing its index, and waits for it.
  void OnEachWorker(absl::FunctionRef<void(size_t)> task) const {
    for (size_t index = 0; index < workers.size(); ++index) {
      workers[index]->loop().PostAndWait([task, index] { task(index); });
    }
  }

  TransportLimits limits;
  std::vector<std::unique_ptr<Worker>> workers;
  // The transport's own loop, for what must not stall a worker.
  EventLoop control;
  Counters control_counters;
};

// Accepts one listener's connections on the control loop, and gives each to the worker that has the
// fewest. It also reloads the listener's certificate. It must outlive the connections.
class Port {
 public:
  // Makes a connection of the port's protocol. It runs on the worker whose index it is given.
  using Connect = absl::AnyInvocable<std::unique_ptr<Connection>(size_t, Accepted) const>;

  // `tls` is loaded, or null.
  Port(Crew& crew, std::unique_ptr<Listener> listener, std::unique_ptr<TlsContext> tls,
       Connect connect);

  // Closes the listener. Call it before the port is destroyed.
  void StopAccepting();

 private:
  void OnAccept(UniqueFd fd);
  void RefreshTls();

  Crew& crew_;
  const Connect connect_;
  Balancer balancer_;

  // These belong to the control loop.
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<TlsContext> tls_;
  std::optional<Acceptor> acceptor_;
  std::optional<Timer> tls_refresher_;
};

}  // namespace penstock::transport
