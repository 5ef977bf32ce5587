#include "service/transport/transport.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "absl/log/check.h"
#include "absl/synchronization/mutex.h"
#include "service/transport/grpc_port.h"
#include "service/transport/http_port.h"
#include "service/transport/listener.h"
#include "service/transport/port.h"
#include "service/transport/tls.h"

namespace penstock {
namespace {

using transport::Counters;
using transport::Listener;
using transport::SteadyClock;

constexpr std::chrono::milliseconds kStopPollPeriod(2);

void PrepareProcess() {
  // evhttp writes without MSG_NOSIGNAL.
  PCHECK(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR);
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

struct Transport::State {
  explicit State(size_t workers) : counters(workers) {}

  bool HasConnections() const {
    return std::ranges::any_of(counters, [](const Counters& each) { return each.connections > 0; });
  }

  void EndConnections(SteadyClock::time_point deadline) {
    while (true) {
      const bool patient = SteadyClock::now() < deadline;
      crew.OnEachWorker([this, patient](size_t index) {
        patient ? crew.workers[index]->DrainAll() : crew.workers[index]->CloseAll();
      });
      if (!HasConnections()) return;
      std::this_thread::sleep_for(kStopPollPeriod);
    }
  }

  transport::Crew crew;
  // By worker.
  std::vector<Counters> counters;
  std::vector<std::unique_ptr<transport::Port>> ports;
  // Runs the control loop, until Stop.
  std::thread control_thread;

  absl::Mutex mutex;
  bool serving ABSL_GUARDED_BY(mutex) = true;
  std::vector<transport::GrpcPort*> grpc_ports ABSL_GUARDED_BY(mutex);
};

Transport::Transport(const std::vector<EventLoop*>& loops, const TransportLimits& limits)
    : state_(std::make_unique<State>(loops.size())) {
  CHECK(!loops.empty());
  PrepareProcess();
  transport::Crew& crew = state_->crew;
  crew.limits = limits;
  for (size_t index = 0; index < loops.size(); ++index) {
    crew.workers.push_back(
        std::make_unique<transport::Worker>(*loops[index], limits, state_->counters[index]));
  }
  state_->control_thread = std::thread([&crew] {
    pthread_setname_np(pthread_self(), "acceptor");
    crew.control.Run();
  });
}

Transport::~Transport() { Stop(Micros::zero()); }

absl::StatusOr<std::string> Transport::ServeGrpc(const GrpcPortOptions& options,
                                                 std::vector<std::vector<UnaryMethod>> methods) {
  CHECK(methods.size() == state_->crew.workers.size());
  std::unique_ptr<transport::TlsContext> tls;
  if (!options.tls.cert.empty() || !options.tls.key.empty() || !options.tls.client_ca.empty()) {
    tls = std::make_unique<transport::TlsContext>(options.tls);
    if (const absl::Status status = tls->Refresh(); !status.ok()) return status;
  }
  absl::StatusOr<std::unique_ptr<Listener>> listener = Listener::Open(options.address);
  if (!listener.ok()) return listener.status();
  std::string bound = (*listener)->address();

  auto port = std::make_unique<transport::GrpcPort>(
      state_->crew, *std::move(listener), std::move(tls), options.fast_lane, std::move(methods));
  {
    const absl::MutexLock lock(state_->mutex);
    port->SetServing(state_->serving);
    state_->grpc_ports.push_back(port.get());
  }
  state_->ports.push_back(std::move(port));
  return bound;
}

absl::StatusOr<std::string> Transport::ServeHttp(std::string_view address,
                                                 std::vector<HttpHandler> handlers) {
  CHECK(handlers.size() == state_->crew.workers.size());
  absl::StatusOr<std::unique_ptr<Listener>> listener = Listener::Open(address);
  if (!listener.ok()) return listener.status();
  std::string bound = (*listener)->address();
  state_->ports.push_back(std::make_unique<transport::HttpPort>(state_->crew, *std::move(listener),
                                                                std::move(handlers)));
  return bound;
}

void Transport::SetServing(bool serving) {
  const absl::MutexLock lock(state_->mutex);
  state_->serving = serving;
  for (transport::GrpcPort* port : state_->grpc_ports) port->SetServing(serving);
}

void Transport::Stop(Micros grace) {
  if (!state_->control_thread.joinable()) return;
  transport::Crew& crew = state_->crew;
  const SteadyClock::time_point deadline = SteadyClock::now() + grace;
  for (const auto& port : state_->ports) port->StopAccepting(grace);
  state_->EndConnections(deadline);
  for (const auto& port : state_->ports) port->Retire();
  crew.OnEachWorker([&crew](size_t index) { crew.workers[index].reset(); });
  crew.control.Stop();
  state_->control_thread.join();
}

TransportStats Transport::Stats() const {
  TransportStats stats;
  for (const std::string_view name : transport::kBoundNames) {
    stats.limit_hits.push_back({.limit = name});
  }
  AddTo(stats, state_->crew.control_counters);
  for (const Counters& counters : state_->counters) {
    stats.connections.push_back(counters.connections);
    AddTo(stats, counters);
  }
  return stats;
}

}  // namespace penstock
