#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "service/transport/library_server.h"
#include "service/transport/socket.h"
#include "service/transport/worker.h"

namespace penstock::transport {

// A connection whose bytes all go to and from the gRPC library. They pass through
// a worker so that TLS and the bounds on connections are the fast lane's own.
class LibraryConnection final : public Connection {
 public:
  LibraryConnection(Worker& worker, Accepted accepted, LibraryServer& server);

  // The library sends the GOAWAY, when it shuts down.
  void Drain() override;
  void Sweep(SteadyTime now) override;

 private:
  void FromPeer(std::string_view bytes);

  LibraryServer& server_;
  Socket peer_;
  // Connected when the peer first speaks.
  std::optional<Socket> library_;
};

}  // namespace penstock::transport
