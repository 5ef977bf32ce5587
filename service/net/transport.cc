#include "service/net/transport.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/log/check.h"
#include "service/net/tls.h"

namespace penstock::net {
namespace {

constexpr std::chrono::milliseconds kStopPollPeriod(2);

void RaiseDescriptorLimit() {
  rlimit descriptors = {};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
  }
}

void AddTo(TransportStats& stats, const Counters& counters) {
  stats.held_replies += counters.held_replies;
  stats.tls_failures += counters.tls_failures;
  stats.tls_reload_failures += counters.tls_reload_failures;
  for (size_t bound = 0; bound < counters.hits.size(); ++bound) {
    stats.limit_hits[bound].count += counters.hits[bound];
  }
}

}  // namespace

Transport::Transport(const std::vector<EventLoop*>& loops, const TransportLimits& limits)
    : counters_(loops.size()), threads_{.limits = limits} {
  CHECK(!loops.empty());
  RaiseDescriptorLimit();
  for (size_t index = 0; index < loops.size(); ++index) {
    threads_.groups.push_back(
        std::make_unique<ConnectionGroup>(*loops[index], limits, counters_[index]));
  }
  control_thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), "acceptor");
    threads_.control.Run();
  });
}

Transport::~Transport() { Stop(Micros::zero()); }

absl::Status Transport::Serve(std::unique_ptr<Listener> listener, const TlsFiles& tls_files,
                              std::unique_ptr<Protocol> protocol) {
  Protocol& kept = *protocols_.emplace_back(std::move(protocol));
  std::unique_ptr<TlsContext> tls;
  if (!tls_files.empty()) {
    tls = std::make_unique<TlsContext>(tls_files, kept.tls_mode());
    if (absl::Status loaded = tls->Refresh(); !loaded.ok()) return loaded;
  }
  ports_.emplace_back(threads_, std::move(listener), std::move(tls), kept);
  return absl::OkStatus();
}

void Transport::ShortenHolds(Micros delay, Micros always_allowed) {
  const SteadyTime deadline = SteadyClock::now() + delay;
  threads_.OnEachWorker(
      [&](size_t index) { threads_.groups[index]->ShortenHolds(deadline, always_allowed); });
}

Micros Transport::LongestHold() const {
  Micros longest{};
  threads_.OnEachWorker(
      [&](size_t index) { longest = std::max(longest, threads_.groups[index]->LongestHold()); });
  return longest;
}

void Transport::Stop(Micros grace) {
  if (!control_thread_.joinable()) return;
  const SteadyTime deadline = SteadyClock::now() + grace;
  for (Port& port : ports_) port.StopAccepting();
  for (const auto& protocol : protocols_) protocol->BeginShutdown(grace);
  EndConnections(deadline);
  for (const auto& protocol : protocols_) protocol->FinishShutdown();
  threads_.OnEachWorker([this](size_t index) { threads_.groups[index].reset(); });
  threads_.control.Stop();
  control_thread_.join();
}

void Transport::EndConnections(SteadyTime deadline) {
  while (true) {
    const bool in_time = SteadyClock::now() < deadline;
    threads_.OnEachWorker([this, in_time](size_t index) {
      in_time ? threads_.groups[index]->DrainAll() : threads_.groups[index]->CloseAll();
    });
    const auto is_empty = [](const Counters& each) { return each.connections == 0; };
    if (std::ranges::all_of(counters_, is_empty)) return;
    std::this_thread::sleep_for(kStopPollPeriod);
  }
}

TransportStats Transport::Stats() const {
  TransportStats stats;
  for (const std::string_view name : kBoundNames) stats.limit_hits.push_back({.limit = name});
  AddTo(stats, threads_.control_counters);
  for (const Counters& counters : counters_) {
    stats.connections.push_back(counters.connections);
    AddTo(stats, counters);
  }
  return stats;
}

}  // namespace penstock::net
