#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "service/net/listener.h"
#include "service/net/tls_files.h"
#include "service/server/options.h"

namespace penstock {

// The server's bound sockets, and the TLS that guards each. Connections wait in the kernel until
// the transport takes the socket.
struct Listeners {
  struct Entry {
    // Null if it is off.
    std::unique_ptr<net::Listener> socket;
    TlsFiles tls;
  };

  // An error names the flag whose address cannot be bound.
  static absl::StatusOr<Listeners> Bind(const ServeOptions& options);

  Entry grpc;
  Entry http;
  Entry metrics;
  Entry dashboard;
};

// Returns the admin service's certificate, and the authority that signs admins.
TlsFiles AdminTls(const ServeOptions& options);

}  // namespace penstock
