#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "service/api/unary_call.h"
#include "service/base/time.h"
#include "service/transport/library_server.h"
#include "service/transport/port.h"
#include "service/transport/worker.h"

namespace penstock::transport {

struct FastLane;

// Serves one port's gRPC methods: on the fast lane with the gRPC library behind it, or through the
// library alone.
class GrpcServer {
 public:
  // `methods` has one entry for each worker.
  GrpcServer(Crew& crew, bool fast_lane, std::vector<std::vector<UnaryMethod>> methods);
  ~GrpcServer();

  // Makes a connection. Call it on the worker that has this index.
  std::unique_ptr<Connection> Connect(size_t index, Accepted accepted);

  // Sets what health checks say. Any thread may call it.
  void SetServing(bool serving) { library_.SetServing(serving); }

  // Gives the calls in flight `grace` to finish. Call it once every port has stopped accepting,
  // because it can block the control loop for that long.
  void BeginShutdown(Micros grace);

  // Destroys each handler on its own loop. Call it once no connection is left.
  void FinishShutdown();

 private:
  Crew& crew_;
  std::vector<std::vector<UnaryMethod>> methods_;
  LibraryServer library_;
  // By worker. Empty if the library serves every call.
  std::vector<std::unique_ptr<FastLane>> lanes_;
};

}  // namespace penstock::transport
