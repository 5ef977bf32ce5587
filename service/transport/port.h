#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/base/event_loop.h"
#include "service/base/time.h"
#include "service/transport/counters.h"
#include "service/transport/limits.h"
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

// One listener and its handlers. The transport's owner calls these, in order,
// and each blocks until it is done.
class Port {
 public:
  virtual ~Port() = default;

  // Closes the listener. Calls in flight have `grace` to finish.
  virtual void StopAccepting(Micros grace) = 0;

  // Once no connection is left: destroys each handler on its own loop.
  virtual void Retire() = 0;
};

}  // namespace penstock::transport
