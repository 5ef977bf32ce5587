#include "service/transport/accepting.h"

#include <event2/listener.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <chrono>
#include <map>

#include "absl/log/log.h"
#include "service/transport/unique_fd.h"

namespace penstock::transport {
namespace {

constexpr Micros kRest = std::chrono::milliseconds(50);
constexpr rlim_t kSpareDescriptors = 32;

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

// The kernel always gives out the lowest descriptor that is free.
bool DescriptorsAreScarce() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const UniqueFd lowest(eventfd(0, EFD_CLOEXEC));
  return !lowest.valid() || static_cast<rlim_t>(lowest.get()) + kSpareDescriptors > limit.rlim_cur;
}

AcceptBackoff::AcceptBackoff(EventLoop& loop, evconnlistener* listener, Counters& counters)
    : listener_(listener), counters_(counters), resume_(loop, [this] { Resume(); }) {
  BackoffsOfThisThread()[listener] = this;
  evconnlistener_set_error_cb(
      listener, [](evconnlistener* failed, void*) { BackoffsOfThisThread()[failed]->Rest(); });
}

AcceptBackoff::~AcceptBackoff() { BackoffsOfThisThread().erase(listener_); }

bool AcceptBackoff::RestIfScarce() {
  if (!DescriptorsAreScarce()) return false;
  Rest();
  return true;
}

void AcceptBackoff::Rest() {
  LOG_EVERY_N_SEC(WARNING, 60) << "Out of file descriptors; new connections wait";
  counters_.Hit(Bound::kFileDescriptors);
  evconnlistener_disable(listener_);
  resume_.Start(kRest);
}

void AcceptBackoff::Resume() {
  if (DescriptorsAreScarce()) {
    resume_.Start(kRest);
  } else {
    evconnlistener_enable(listener_);
  }
}

}  // namespace penstock::transport
