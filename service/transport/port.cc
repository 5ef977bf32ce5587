#include "service/transport/port.h"

#include <chrono>
#include <utility>

#include "absl/log/log.h"

namespace penstock::transport {
namespace {

constexpr Micros kTlsRefreshPeriod = std::chrono::seconds(1);

}  // namespace

Port::Port(Crew& crew, std::unique_ptr<Listener> listener, std::unique_ptr<TlsContext> tls,
           Connect connect)
    : crew_(crew),
      connect_(std::move(connect)),
      balancer_(crew.workers.size(), crew.limits.connections),
      listener_(std::move(listener)),
      tls_(std::move(tls)) {
  crew.control.PostAndWait([this] {
    acceptor_.emplace(crew_.control, *listener_, crew_.control_counters,
                      [this](UniqueFd fd) { OnAccept(std::move(fd)); });
    if (tls_ != nullptr) {
      tls_refresher_.emplace(crew_.control, [this] { RefreshTls(); }).Start(kTlsRefreshPeriod);
    }
  });
}

void Port::StopAccepting() {
  crew_.control.PostAndWait([this] {
    tls_refresher_.reset();
    acceptor_.reset();
    listener_.reset();
  });
}

void Port::OnAccept(UniqueFd fd) {
  const size_t index = balancer_.LeastLoaded();
  Accepted accepted = {.seat = balancer_.Admit(index), .fd = std::move(fd)};
  if (accepted.seat == nullptr) {
    crew_.control_counters.Hit(Bound::kConnections);
    return;
  }
  if (tls_ != nullptr) accepted.tls = tls_->NewSession();
  crew_.workers[index]->loop().Post([this, index, accepted = std::move(accepted)]() mutable {
    crew_.workers[index]->Adopt(connect_(index, std::move(accepted)));
  });
}

void Port::RefreshTls() {
  if (const absl::Status status = tls_->Refresh(); !status.ok()) {
    ++crew_.control_counters.tls_reload_failures;
    LOG(WARNING) << status.message() << "; the last good certificate stays in use";
  }
  tls_refresher_->Start(kTlsRefreshPeriod);
}

}  // namespace penstock::transport
