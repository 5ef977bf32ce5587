#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/base/event_loop.h"
#include "service/net/http_exchange.h"
#include "service/net/transport.h"
#include "service/rpc/grpc_server.h"

namespace penstock::net {

// Polls `condition` until it holds, or for a time that no passing test needs.
bool Eventually(absl::FunctionRef<bool()> condition);

// A BytesValue, serialised: what each method of the test server answers with.
std::string Wrapped(std::string_view value);

// A transport on two workers, with a gRPC port and an HTTP port. Under "/test.Test/",
// and as HTTP paths that take their argument from the body:
//
//   Echo     answers with the request
//   Later    does so from a later turn of the loop
//   Park     does so after AnswerParked
//   Hold     does so after the milliseconds that the request gives
//   MaxHold  answers with max_hold, in microseconds
//   Fill     answers with as many bytes as the request gives
//   Fail     fails as NOT_FOUND, with the request as the message (gRPC only)
//
// Any other HTTP path answers 429 with what it saw of the request.
class TestServer {
 public:
  explicit TestServer(const TransportLimits& limits = {}, bool fast_lane = true,
                      const std::string& grpc_address = "127.0.0.1:0",
                      const std::string& http_address = "127.0.0.1:0");
  ~TestServer();

  Transport& transport() { return *transport_; }
  void SetServing(bool serving) { grpc_server_->SetServing(serving); }
  const std::string& grpc() const { return grpc_; }
  const std::string& http() const { return http_; }

  // The calls that have reached a handler.
  int calls() const { return calls_; }
  uint64_t Hits(std::string_view limit) const;
  uint64_t Connections() const;
  uint64_t Held() const { return transport_->Stats().held_replies; }

  void AnswerParked();

  // Every gRPC reply has an undo token. This counts those that were undone.
  int undone() const { return undone_; }

 private:
  struct Thread {
    EventLoop loop;
    std::vector<EventLoop::Task> parked;
    std::thread thread{[this] { loop.Run(); }};
  };
  using Answer = absl::AnyInvocable<void(std::string_view, Micros)>;

  // False if there is no such method.
  bool Handle(Thread& thread, std::string_view method, std::string_view request, Micros max_hold,
              Answer answer);
  std::vector<UnaryMethod> Methods(Thread& thread);
  void HandleHttp(Thread& thread, HttpExchange& exchange);

  std::array<Thread, 2> threads_;
  std::atomic<int> calls_{0};
  std::atomic<int> undone_{0};
  std::optional<Transport> transport_;
  rpc::GrpcServer* grpc_server_ = nullptr;
  std::string grpc_;
  std::string http_;
};

}  // namespace penstock::net
