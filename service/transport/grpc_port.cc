#include "service/transport/grpc_port.h"

#include <event2/listener.h>

#include <chrono>
#include <utility>

#include "absl/log/log.h"
#include "service/transport/fast_connection.h"
#include "service/transport/library_connection.h"

namespace penstock::transport {
namespace {

constexpr Micros kTlsRefreshPeriod = std::chrono::seconds(1);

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

GrpcPort::GrpcPort(Crew& crew, std::unique_ptr<Listener> listener, std::unique_ptr<TlsContext> tls,
                   bool fast_lane, std::vector<std::vector<UnaryMethod>> methods)
    : crew_(crew),
      methods_(std::move(methods)),
      library_(crew.control, HandlersOf(crew, methods_), crew.limits),
      balancer_(crew.workers.size(), crew.limits.connections),
      listener_(std::move(listener)),
      tls_(std::move(tls)) {
  for (size_t index = 0; fast_lane && index < methods_.size(); ++index) {
    FastLane& lane = *lanes_.emplace_back(std::make_unique<FastLane>());
    lane.methods = methods_[index];
    lane.connect_to_library = [this] { return library_.Connect(); };
  }
  crew.control.PostAndWait([this] { StartAccepting(); });
}

GrpcPort::~GrpcPort() = default;

void GrpcPort::StartAccepting() {
  if (lanes_.empty()) library_.Start();
  acceptor_ = evconnlistener_new(
      crew_.control.base(),
      [](evconnlistener*, int fd, sockaddr*, int, void* self) {
        static_cast<GrpcPort*>(self)->OnAccept(UniqueFd(fd));
      },
      this, LEV_OPT_CLOSE_ON_EXEC, /*backlog=*/0, listener_->fd());
  backoff_.emplace(crew_.control, acceptor_, crew_.control_counters);
  if (tls_ != nullptr) {
    tls_refresher_.emplace(crew_.control, [this] { RefreshTls(); }).Start(kTlsRefreshPeriod);
  }
}

void GrpcPort::OnAccept(UniqueFd fd) {
  backoff_->RestIfScarce();
  const size_t index = balancer_.LeastLoaded();
  Balancer::Seat seat = balancer_.Admit(index);
  if (seat == nullptr) {
    crew_.control_counters.Hit(Bound::kConnections);
    return;
  }
  crew_.workers[index]->loop().Post([this, index, seat = std::move(seat), fd = std::move(fd),
                                     tls = tls_ ? tls_->NewSession() : nullptr]() mutable {
    Worker& worker = *crew_.workers[index];
    if (lanes_.empty()) {
      worker.Adopt(std::make_unique<LibraryConnection>(worker, std::move(seat), library_,
                                                       std::move(fd), std::move(tls)));
    } else {
      worker.Adopt(std::make_unique<FastConnection>(worker, std::move(seat), *lanes_[index],
                                                    std::move(fd), std::move(tls)));
    }
  });
}

void GrpcPort::RefreshTls() {
  if (const absl::Status status = tls_->Refresh(); !status.ok()) {
    ++crew_.control_counters.tls_reload_failures;
    LOG(WARNING) << status.message() << "; the last good certificate stays in use";
  }
  tls_refresher_->Start(kTlsRefreshPeriod);
}

void GrpcPort::StopAccepting(Micros grace) {
  crew_.control.PostAndWait([this] {
    tls_refresher_.reset();
    backoff_.reset();
    evconnlistener_free(acceptor_);
    listener_.reset();
  });
  // Behind the fast lane, the library goes on until the connections have ended.
  if (lanes_.empty()) crew_.control.Post([this, grace] { library_.Shutdown(grace); });
}

void GrpcPort::Retire() {
  crew_.control.PostAndWait([this] { library_.Shutdown(Micros::zero()); });
  crew_.OnEachWorker([this](size_t index) {
    // The library's server still refers to the paths.
    for (UnaryMethod& method : methods_[index]) method.handler = nullptr;
  });
}

}  // namespace penstock::transport
