#include "service/net/port.h"

#include <chrono>
#include <utility>

#include "absl/log/log.h"

namespace penstock::net {
namespace {

constexpr Micros kTlsRefreshPeriod = std::chrono::seconds(1);

}  // namespace

Port::Port(ServingThreads& threads, std::unique_ptr<Listener> listener,
           std::unique_ptr<TlsContext> tls, Protocol& protocol)
    : threads_(threads),
      protocol_(protocol),
      balancer_(threads.groups.size(), threads.limits.connections),
      listener_(std::move(listener)),
      tls_(std::move(tls)) {
  threads.control.PostAndWait([this] {
    acceptor_.emplace(threads_.control, *listener_, threads_.control_counters,
                      [this](UniqueFd fd) { OnAccept(std::move(fd)); });
    if (tls_ != nullptr) {
      tls_refresher_.emplace(threads_.control, [this] { RefreshTls(); }).Start(kTlsRefreshPeriod);
    }
  });
}

void Port::StopAccepting() {
  threads_.control.PostAndWait([this] {
    tls_refresher_.reset();
    acceptor_.reset();
    listener_.reset();
  });
}

void Port::OnAccept(UniqueFd fd) {
  const size_t index = balancer_.LeastLoaded();
  Accepted accepted = {.registration = balancer_.Admit(index), .fd = std::move(fd)};
  if (accepted.registration == nullptr) {
    threads_.control_counters.Hit(Bound::kConnections);
    return;
  }
  if (tls_ != nullptr) accepted.tls = tls_->NewSession();
  threads_.groups[index]->loop().Post([this, index, accepted = std::move(accepted)]() mutable {
    threads_.groups[index]->Adopt(protocol_.Connect(index, std::move(accepted)));
  });
}

void Port::RefreshTls() {
  if (const absl::Status status = tls_->Refresh(); !status.ok()) {
    ++threads_.control_counters.tls_reload_failures;
    LOG(WARNING) << status.message() << "; the last good certificate stays in use";
  }
  tls_refresher_->Start(kTlsRefreshPeriod);
}

}  // namespace penstock::net
