#include "service/transport/grpc_server.h"

#include <utility>

#include "service/transport/fast_connection.h"
#include "service/transport/library_connection.h"

namespace penstock::transport {
namespace {

std::vector<LibraryServer::Handlers> HandlersOf(const Crew& crew,
                                                std::vector<std::vector<UnaryMethod>>& methods) {
  std::vector<LibraryServer::Handlers> handlers;
  handlers.reserve(methods.size());
  for (size_t index = 0; index < methods.size(); ++index) {
    handlers.push_back({.worker = crew.workers[index].get(), .methods = methods[index]});
  }
  return handlers;
}

}  // namespace

GrpcServer::GrpcServer(Crew& crew, bool fast_lane, std::vector<std::vector<UnaryMethod>> methods)
    : crew_(crew),
      methods_(std::move(methods)),
      library_(crew.control, HandlersOf(crew, methods_), crew.limits) {
  if (!fast_lane) {
    crew.control.PostAndWait([this] { library_.Start(); });
    return;
  }
  for (std::vector<UnaryMethod>& of_worker : methods_) {
    FastLane& lane = *lanes_.emplace_back(std::make_unique<FastLane>());
    lane.methods = of_worker;
    lane.connect_to_library = [this] { return library_.Connect(); };
  }
}

GrpcServer::~GrpcServer() = default;

std::unique_ptr<Connection> GrpcServer::Connect(size_t index, Accepted accepted) {
  Worker& worker = *crew_.workers[index];
  if (lanes_.empty()) {
    return std::make_unique<LibraryConnection>(worker, std::move(accepted), library_);
  }
  return std::make_unique<FastConnection>(worker, std::move(accepted.seat), *lanes_[index],
                                          std::move(accepted.fd), std::move(accepted.tls));
}

void GrpcServer::BeginShutdown(Micros grace) {
  // Behind the fast lane, the library goes on until the connections have ended.
  if (lanes_.empty()) crew_.control.Post([this, grace] { library_.Shutdown(grace); });
}

void GrpcServer::FinishShutdown() {
  crew_.control.PostAndWait([this] { library_.Shutdown(Micros::zero()); });
  crew_.OnEachWorker([this](size_t index) {
    for (UnaryMethod& method : methods_[index]) method = {};
  });
}

}  // namespace penstock::transport
