#include "service/net/accepting.h"

#include <event2/listener.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <chrono>
#include <utility>

#include "absl/log/log.h"

namespace penstock::net {
namespace {

constexpr Micros kPause = std::chrono::milliseconds(50);
constexpr rlim_t kSpareDescriptors = 32;

}  // namespace

size_t Balancer::LeastLoaded() const {
  size_t least = 0;
  for (size_t worker = 0; worker < open_.size(); ++worker) {
    if (open_[worker] < open_[least]) least = worker;
  }
  return least;
}

Balancer::Registration Balancer::Admit(size_t worker) {
  size_t total = 0;
  for (const std::atomic<size_t>& open : open_) total += open;
  if (total >= max_connections_) return nullptr;
  ++open_[worker];
  return Registration(&open_[worker]);
}

// The kernel always gives out the lowest descriptor that is free.
bool DescriptorsAreScarce() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const UniqueFd lowest(eventfd(0, EFD_CLOEXEC));
  return !lowest.valid() || static_cast<rlim_t>(lowest.get()) + kSpareDescriptors > limit.rlim_cur;
}

Acceptor::Acceptor(EventLoop& loop, const Listener& listener, Counters& counters,
                   absl::AnyInvocable<void(UniqueFd)> on_accept)
    : counters_(counters),
      on_accept_(std::move(on_accept)),
      events_(evconnlistener_new(
                  loop.base(),
                  [](evconnlistener*, int fd, sockaddr*, int, void* argument) {
                    auto& self = *static_cast<Acceptor*>(argument);
                    self.on_accept_(UniqueFd(fd));
                    if (DescriptorsAreScarce()) self.Pause();
                  },
                  this, LEV_OPT_CLOSE_ON_EXEC, /*backlog=*/0, listener.fd()),
              &evconnlistener_free),
      resumer_(loop, [this] { Resume(); }) {
  evconnlistener_set_error_cb(
      events_.get(), [](evconnlistener*, void* self) { static_cast<Acceptor*>(self)->Pause(); });
}

void Acceptor::Pause() {
  LOG_EVERY_N_SEC(WARNING, 60) << "Out of file descriptors; new connections wait";
  counters_.Hit(Bound::kFileDescriptors);
  evconnlistener_disable(events_.get());
  resumer_.Start(kPause);
}

void Acceptor::Resume() {
  if (DescriptorsAreScarce()) {
    resumer_.Start(kPause);
  } else {
    evconnlistener_enable(events_.get());
  }
}

}  // namespace penstock::net
