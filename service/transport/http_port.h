#pragma once

#include <memory>
#include <vector>

#include "service/api/http_exchange.h"
#include "service/transport/accepting.h"
#include "service/transport/listener.h"
#include "service/transport/port.h"

namespace penstock::transport {

// HTTP/1.1, with one evhttp on each worker. evhttp cannot be handed a socket, so
// the workers take turns to accept: each passes the turn on as soon as another
// has fewer connections.
class HttpPort final : public Port {
 public:
  // `handlers` has one entry for each worker.
  HttpPort(Crew& crew, std::unique_ptr<Listener> listener, std::vector<HttpHandler> handlers);
  ~HttpPort() override;

  void StopAccepting(Micros grace) override;
  void Retire() override;

 private:
  class Server;

  void GiveTurn(size_t index);

  Crew& crew_;
  std::unique_ptr<Listener> listener_;
  Balancer balancer_;
  // By worker. Each belongs to that worker's loop.
  std::vector<std::unique_ptr<Server>> servers_;
};

}  // namespace penstock::transport
