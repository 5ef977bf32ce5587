#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "service/api/http_exchange.h"
#include "service/transport/worker.h"

struct bufferevent;
struct evbuffer;
struct evbuffer_cb_entry;
struct evbuffer_cb_info;
struct evhttp_connection;
struct evhttp_request;

namespace penstock::transport {

// Our side of one of evhttp's connections: the limits that evhttp lacks, and the
// exchange in progress. evhttp reads one request at a time.
class HttpConnection final : public Connection, public HttpExchange {
 public:
  using OnDestroy = absl::AnyInvocable<void(bufferevent*)>;

  // Makes the buffers, which evhttp must be given in this turn of the loop.
  HttpConnection(Worker& worker, Balancer::Seat seat, OnDestroy on_destroy);
  ~HttpConnection() override;

  bufferevent* buffers() const { return buffers_; }

  void Serve(evhttp_request* request, HttpHandler& handler);

  void Drain() override;
  void Sweep(SteadyTime now) override;

  std::string_view method() const override;
  std::string_view target() const override;
  absl::InlinedVector<std::string_view, 1> headers(std::string_view name) const override;
  std::string_view body() const override;
  std::string_view peer() const override { return peer_; }
  Micros max_hold() const override { return worker().MaxHold(); }
  void Respond(const HttpResponse& response, Micros hold) override;

 private:
  static void OnInput(evbuffer* input, const evbuffer_cb_info* change, void* self);
  static void OnOutput(evbuffer* output, const evbuffer_cb_info* change, void* self);

  void Attach();
  bool HasClearFraming() const;
  void Send(int status);
  void RecountBuffers();
  bool sending() const;

  OnDestroy on_destroy_;
  bufferevent* buffers_;
  evbuffer_cb_entry* input_watch_;
  evbuffer_cb_entry* output_watch_;
  Timer attacher_;
  // Null before it is attached, and once evhttp has freed it.
  evhttp_connection* connection_ = nullptr;
  // The request that is being handled or held.
  evhttp_request* request_ = nullptr;
  std::optional<HeldReply> held_;
  std::string peer_;
  // Received, and not yet answered.
  size_t received_bytes_ = 0;
  size_t counted_bytes_ = 0;
  // When the present request, response or silence began.
  SteadyTime since_ = SteadyClock::now();
  bool served_any_ = false;
  bool last_request_ = false;
};

}  // namespace penstock::transport
