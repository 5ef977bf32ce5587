#include "service/transport/accepting.h"

#include <event2/listener.h>

#include <chrono>
#include <map>

#include "absl/log/log.h"

namespace penstock::transport {
namespace {

constexpr Micros kRest = std::chrono::milliseconds(50);

// evhttp takes over a listener's user pointer, so the error callback has none.
std::map<evconnlistener*, AcceptBackoff*>& BackoffsOfThisThread() {
  thread_local std::map<evconnlistener*, AcceptBackoff*> backoffs;
  return backoffs;
}

}  // namespace

size_t Balancer::LeastLoaded(size_t preferred) const {
  size_t least = preferred;
  for (size_t worker = 0; worker < open_.size(); ++worker) {
    if (open_[worker] < open_[least]) least = worker;
  }
  return least;
}

Balancer::Seat Balancer::Admit(size_t worker) {
  size_t total = 0;
  for (const std::atomic<size_t>& open : open_) total += open;
  if (total >= max_connections_) return nullptr;
  ++open_[worker];
  return Seat(&open_[worker]);
}

AcceptBackoff::AcceptBackoff(EventLoop& loop, evconnlistener* listener, Counters& counters)
    : listener_(listener),
      counters_(counters),
      resume_(loop, [listener] { evconnlistener_enable(listener); }) {
  BackoffsOfThisThread()[listener] = this;
  evconnlistener_set_error_cb(listener, &OnError);
}

AcceptBackoff::~AcceptBackoff() { BackoffsOfThisThread().erase(listener_); }

void AcceptBackoff::OnError(evconnlistener* listener, void* /*unused*/) {
  PLOG_EVERY_N_SEC(WARNING, 60) << "cannot accept a connection";
  AcceptBackoff& self = *BackoffsOfThisThread()[listener];
  self.counters_.Hit(Bound::kFileDescriptors);
  evconnlistener_disable(listener);
  self.resume_.Start(kRest);
}

}  // namespace penstock::transport
