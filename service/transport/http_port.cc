#include "service/transport/http_port.h"

#include <event2/http.h>
#include <event2/listener.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "service/transport/http_connection.h"

namespace penstock::transport {

class HttpPort::Server {
 public:
  Server(HttpPort& port, size_t index, HttpHandler handler)
      : port_(port),
        index_(index),
        worker_(*port.crew_.workers[index]),
        handler_(std::move(handler)),
        http_(evhttp_new(worker_.loop().base())) {
    const TransportLimits& limits = worker_.limits();
    evhttp_set_max_headers_size(http_, static_cast<ssize_t>(limits.header_bytes));
    evhttp_set_max_body_size(http_, static_cast<ssize_t>(limits.http_body_bytes));
    evhttp_set_allowed_methods(http_, std::numeric_limits<uint16_t>::max());
    evhttp_set_default_content_type(http_, nullptr);
    evhttp_set_bevcb(
        http_, [](event_base*, void* self) { return static_cast<Server*>(self)->OnAccept(); },
        this);
    evhttp_set_gencb(
        http_,
        [](evhttp_request* request, void* self) { static_cast<Server*>(self)->OnRequest(request); },
        this);

    evconnlistener* acceptor = evconnlistener_new(worker_.loop().base(), nullptr, nullptr,
                                                  LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_DISABLED,
                                                  /*backlog=*/0, port.listener_->fd());
    bound_ = evhttp_bind_listener(http_, acceptor);
    backoff_.emplace(worker_.loop(), acceptor, worker_.counters());
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { evhttp_free(http_); }

  void TakeTurn() {
    if (bound_ != nullptr) evconnlistener_enable(evhttp_bound_socket_get_listener(bound_));
  }

  void StopAccepting() {
    backoff_.reset();
    evhttp_del_accept_socket(http_, std::exchange(bound_, nullptr));
  }

 private:
  bufferevent* OnAccept() {
    Balancer::Seat seat = port_.balancer_.Admit(index_);
    const bool admitted = seat != nullptr;
    auto connection = std::make_unique<HttpConnection>(
        worker_, std::move(seat), [this](bufferevent* buffers) { connections_.erase(buffers); });
    bufferevent* buffers = connection->buffers();
    connections_[buffers] = connection.get();
    if (!admitted) connection->CloseFor(Bound::kConnections);
    worker_.Adopt(std::move(connection));

    const size_t next = port_.balancer_.LeastLoaded(index_);
    if (!backoff_->RestIfScarce() && next != index_) {
      evconnlistener_disable(evhttp_bound_socket_get_listener(bound_));
      port_.GiveTurn(next);
    }
    return buffers;
  }

  void OnRequest(evhttp_request* request) {
    bufferevent* buffers =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    connections_.at(buffers)->Serve(request, handler_);
  }

  HttpPort& port_;
  size_t index_;
  Worker& worker_;
  HttpHandler handler_;
  evhttp* http_;
  evhttp_bound_socket* bound_ = nullptr;
  std::optional<AcceptBackoff> backoff_;
  absl::flat_hash_map<bufferevent*, HttpConnection*> connections_;
};

HttpPort::HttpPort(Crew& crew, std::unique_ptr<Listener> listener,
                   std::vector<HttpHandler> handlers)
    : crew_(crew),
      listener_(std::move(listener)),
      balancer_(crew.workers.size(), crew.limits.connections),
      servers_(crew.workers.size()) {
  for (size_t index = 0; index < servers_.size(); ++index) {
    crew.workers[index]->loop().Post([this, index, handler = std::move(handlers[index])]() mutable {
      servers_[index] = std::make_unique<Server>(*this, index, std::move(handler));
    });
  }
  GiveTurn(0);
}

HttpPort::~HttpPort() = default;

void HttpPort::GiveTurn(size_t index) {
  crew_.workers[index]->loop().Post([this, index] { servers_[index]->TakeTurn(); });
}

void HttpPort::StopAccepting(Micros /*grace*/) {
  crew_.OnEachWorker([this](size_t index) { servers_[index]->StopAccepting(); });
  listener_.reset();
}

void HttpPort::Retire() {
  crew_.OnEachWorker([this](size_t index) { servers_[index].reset(); });
}

}  // namespace penstock::transport
