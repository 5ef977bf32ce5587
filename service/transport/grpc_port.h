#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "service/api/unary_call.h"
#include "service/transport/accepting.h"
#include "service/transport/library_server.h"
#include "service/transport/listener.h"
#include "service/transport/port.h"
#include "service/transport/tls.h"

namespace penstock::transport {

struct FastLane;

// Accepts on the control loop, and gives each connection to the worker that has
// the fewest.
class GrpcPort final : public Port {
 public:
  // `tls` is loaded, or null. `methods` has one entry for each worker.
  GrpcPort(Crew& crew, std::unique_ptr<Listener> listener, std::unique_ptr<TlsContext> tls,
           bool fast_lane, std::vector<std::vector<UnaryMethod>> methods);
  ~GrpcPort() override;

  // Any thread may call it.
  void SetServing(bool serving) { library_.SetServing(serving); }

  void StopAccepting(Micros grace) override;
  void Retire() override;

 private:
  void StartAccepting();
  void OnAccept(UniqueFd fd);
  void RefreshTls();

  Crew& crew_;
  std::vector<std::vector<UnaryMethod>> methods_;
  LibraryServer library_;
  // By worker. Empty if the library serves every call.
  std::vector<std::unique_ptr<FastLane>> lanes_;
  Balancer balancer_;

  // These belong to the control loop.
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<TlsContext> tls_;
  evconnlistener* acceptor_ = nullptr;
  std::optional<AcceptBackoff> backoff_;
  std::optional<Timer> tls_refresher_;
};

}  // namespace penstock::transport
