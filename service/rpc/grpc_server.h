#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "service/base/time.h"
#include "service/net/connection.h"
#include "service/net/port.h"
#include "service/rpc/library_server.h"
#include "service/rpc/unary_call.h"

namespace penstock::rpc {

struct FastLane;

// Serves one port's gRPC methods: on the fast lane with the gRPC library behind it, or through the
// library alone. It also serves health and reflection.
class GrpcServer final : public net::Protocol {
 public:
  // `methods` has one entry for each worker.
  GrpcServer(net::ServingThreads& threads, bool fast_lane,
             std::vector<std::vector<UnaryMethod>> methods);
  ~GrpcServer() override;

  // Sets what health checks say of "", "ratelimit" and each service. They say "serving" at first.
  // Any thread may call it.
  void SetServing(bool serving) { library_.SetServing(serving); }

  net::TlsMode tls_mode() const override { return net::TlsMode::kGrpc; }
  std::unique_ptr<net::Connection> Connect(size_t index, net::Accepted accepted) override;
  void BeginShutdown(Micros grace) override;
  void FinishShutdown() override;

 private:
  net::ServingThreads& threads_;
  std::vector<std::vector<UnaryMethod>> methods_;
  LibraryServer library_;
  // One lane for each worker, or none if the library serves every call.
  std::vector<std::unique_ptr<FastLane>> lanes_;
};

}  // namespace penstock::rpc
