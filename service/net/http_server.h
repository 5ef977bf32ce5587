#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "service/base/time.h"
#include "service/net/connection.h"
#include "service/net/http_connection.h"
#include "service/net/http_exchange.h"
#include "service/net/port.h"

namespace penstock::net {

// Serves HTTP/1.1 on one port. With TLS the port takes plain text too, so a handler that needs a
// client certificate must check for it.
class HttpServer final : public Protocol {
 public:
  // `handlers` has one entry for each worker.
  HttpServer(ServingThreads& threads, std::vector<HttpHandler> handlers)
      : threads_(threads), handlers_(std::move(handlers)) {}

  TlsMode tls_mode() const override { return TlsMode::kHttp; }

  std::unique_ptr<Connection> Connect(size_t index, Accepted accepted) override {
    return std::make_unique<HttpConnection>(*threads_.groups[index], std::move(accepted),
                                            handlers_.at(index));
  }

  void BeginShutdown(Micros /*grace*/) override {}

  void FinishShutdown() override {
    threads_.OnEachWorker([this](size_t index) { handlers_.at(index) = nullptr; });
  }

 private:
  ServingThreads& threads_;
  std::vector<HttpHandler> handlers_;
};

}  // namespace penstock::net
