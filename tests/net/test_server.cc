#include "tests/net/test_server.h"

#include <chrono>
#include <numeric>
#include <utility>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/wrappers.pb.h"
#include "service/net/http_server.h"

namespace penstock::net {
namespace {

google::protobuf::BytesValue Message(std::string_view value) {
  google::protobuf::BytesValue message;
  message.set_value(value);
  return message;
}

}  // namespace

bool Eventually(absl::FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

std::string Wrapped(std::string_view value) { return Message(value).SerializeAsString(); }

TestServer::TestServer(const TransportLimits& limits, bool fast_lane,
                       const std::string& grpc_address, const std::string& http_address) {
  std::vector<EventLoop*> loops;
  std::vector<std::vector<UnaryMethod>> methods;
  std::vector<HttpHandler> handlers;
  for (Thread& thread : threads_) {
    loops.push_back(&thread.loop);
    methods.push_back(Methods(thread));
    handlers.emplace_back(
        [this, &thread](HttpExchange& exchange) { HandleHttp(thread, exchange); });
  }
  Transport& transport = transport_.emplace(loops, limits);
  std::unique_ptr<Listener> grpc = Listener::Open(grpc_address).value();
  std::unique_ptr<Listener> http = Listener::Open(http_address).value();
  grpc_ = grpc->address();
  http_ = http->address();
  auto grpc_server =
      std::make_unique<rpc::GrpcServer>(transport.threads(), fast_lane, std::move(methods));
  grpc_server_ = grpc_server.get();
  CHECK_OK(transport.Serve(std::move(grpc), {}, std::move(grpc_server)));
  CHECK_OK(transport.Serve(std::move(http), {},
                           std::make_unique<HttpServer>(transport.threads(), std::move(handlers))));
}

TestServer::~TestServer() {
  AnswerParked();
  transport_.reset();
  for (Thread& thread : threads_) {
    thread.loop.Stop();
    thread.thread.join();
  }
}

uint64_t TestServer::Hits(std::string_view limit) const {
  for (const TransportStats::LimitHits& hits : transport_->Stats().limit_hits) {
    if (hits.limit == limit) return hits.count;
  }
  LOG(FATAL) << "no limit is named " << limit;
}

uint64_t TestServer::Connections() const {
  const std::vector<uint64_t> connections = transport_->Stats().connections;
  return std::reduce(connections.begin(), connections.end());
}

void TestServer::AnswerParked() {
  for (Thread& thread : threads_) {
    thread.loop.Post([&thread] {
      for (EventLoop::Task& task : std::exchange(thread.parked, {})) task();
    });
  }
}

bool TestServer::Handle(Thread& thread, std::string_view method, std::string_view request,
                        Micros max_hold, Answer answer) {
  CHECK(std::this_thread::get_id() == thread.thread.get_id());
  ++calls_;
  const std::string text(request);
  if (method == "Echo") {
    answer(text, {});
  } else if (method == "Later") {
    thread.loop.Post([answer = std::move(answer), text]() mutable { answer(text, {}); });
  } else if (method == "Park") {
    thread.parked.emplace_back([answer = std::move(answer), text]() mutable { answer(text, {}); });
  } else if (method == "Hold") {
    answer(text, std::chrono::milliseconds(std::stoi(text)));
  } else if (method == "MaxHold") {
    answer(absl::StrCat(max_hold.count()), {});
  } else if (method == "Fill") {
    answer(std::string(std::stoul(text), 'x'), {});
  } else {
    return false;
  }
  return true;
}

std::vector<UnaryMethod> TestServer::Methods(Thread& thread) {
  std::vector<UnaryMethod> methods;
  for (const char* name : {"Echo", "Later", "Park", "Hold", "MaxHold", "Fill", "Fail"}) {
    methods.push_back({absl::StrCat("/test.Test/", name), [this, &thread, name](UnaryCall& call) {
                         const auto answer = [&call](std::string_view value, Micros hold) {
                           call.SetUndoToken("token");
                           call.Reply(Message(value), hold);
                         };
                         if (!Handle(thread, name, call.request(), call.max_hold(), answer)) {
                           call.Fail(absl::NotFoundError(call.request()));
                         }
                       }});
    methods.back().undo = [this](std::string_view token) {
      CHECK_EQ(token, "token");
      ++undone_;
    };
  }
  return methods;
}

void TestServer::HandleHttp(Thread& thread, HttpExchange& exchange) {
  const auto answer = [&exchange](std::string_view body, Micros hold) {
    exchange.Respond({.content_type = "text/plain", .body = body}, hold);
  };
  if (Handle(thread, exchange.target().substr(1), exchange.body(), exchange.max_hold(), answer)) {
    return;
  }
  const std::array<HttpHeader, 2> headers = {
      {{"Retry-After", "7"}, {"X-Split", "a\r\nX-Injected: b"}}};
  const std::string seen =
      absl::StrCat(exchange.method(), " ", exchange.target(), " from [", exchange.peer(), "] keys ",
                   absl::StrJoin(exchange.headers("x-key"), "+"));
  exchange.Respond({.status = 429, .headers = headers, .body = seen}, {});
}

}  // namespace penstock::net
