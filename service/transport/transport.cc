#include "service/transport/transport.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <thread>
#include <utility>

#include "absl/log/check.h"
#include "absl/synchronization/mutex.h"
#include "service/transport/grpc_server.h"
#include "service/transport/http_connection.h"
#include "service/transport/listener.h"
#include "service/transport/port.h"
#include "service/transport/tls.h"

namespace penstock {
namespace {

using transport::Accepted;
using transport::Counters;
using transport::GrpcServer;
using transport::Listener;
using transport::SteadyClock;
using transport::TlsContext;
using transport::TlsMode;

constexpr std::chrono::milliseconds kStopPollPeriod(2);

void RaiseDescriptorLimit() {
  rlimit descriptors = {};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
  }
}

// Returns null for a port with no TLS.
absl::StatusOr<std::unique_ptr<TlsContext>> LoadTls(const TlsFiles& files, TlsMode mode) {
  if (files.empty()) return nullptr;
  auto tls = std::make_unique<TlsContext>(files, mode);
  if (const absl::Status status = tls->Refresh(); !status.ok()) return status;
  return tls;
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
  std::list<transport::Port> ports;
  // By HTTP port, and then by worker.
  std::list<std::vector<HttpHandler>> http_handlers;
  std::list<GrpcServer> grpc_servers;
  // Runs the control loop, until Stop.
  std::thread control_thread;

  absl::Mutex mutex;
  bool serving ABSL_GUARDED_BY(mutex) = true;
  std::vector<GrpcServer*> health_reporters ABSL_GUARDED_BY(mutex);
};

Transport::Transport(const std::vector<EventLoop*>& loops, const TransportLimits& limits)
    : state_(std::make_unique<State>(loops.size())) {
  CHECK(!loops.empty());
  RaiseDescriptorLimit();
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

absl::Status Transport::ServeGrpc(std::unique_ptr<Listener> listener,
                                  const GrpcPortOptions& options,
                                  std::vector<std::vector<UnaryMethod>> methods) {
  transport::Crew& crew = state_->crew;
  CHECK(methods.size() == crew.workers.size());
  absl::StatusOr<std::unique_ptr<TlsContext>> tls = LoadTls(options.tls, TlsMode::kGrpc);
  if (!tls.ok()) return tls.status();
  GrpcServer& server =
      state_->grpc_servers.emplace_back(crew, options.fast_lane, std::move(methods));
  {
    const absl::MutexLock lock(state_->mutex);
    server.SetServing(state_->serving);
    state_->health_reporters.push_back(&server);
  }
  state_->ports.emplace_back(crew, std::move(listener), *std::move(tls),
                             [&server](size_t index, Accepted accepted) {
                               return server.Connect(index, std::move(accepted));
                             });
  return absl::OkStatus();
}

absl::Status Transport::ServeHttp(std::unique_ptr<Listener> listener, const TlsFiles& tls_files,
                                  std::vector<HttpHandler> handlers) {
  transport::Crew& crew = state_->crew;
  CHECK(handlers.size() == crew.workers.size());
  absl::StatusOr<std::unique_ptr<TlsContext>> tls = LoadTls(tls_files, TlsMode::kHttp);
  if (!tls.ok()) return tls.status();
  std::vector<HttpHandler>& kept = state_->http_handlers.emplace_back(std::move(handlers));
  state_->ports.emplace_back(crew, std::move(listener), *std::move(tls),
                             [&crew, &kept](size_t index, Accepted accepted) {
                               return std::make_unique<transport::HttpConnection>(
                                   *crew.workers[index], std::move(accepted), kept[index]);
                             });
  return absl::OkStatus();
}

void Transport::SetServing(bool serving) {
  const absl::MutexLock lock(state_->mutex);
  state_->serving = serving;
  for (GrpcServer* server : state_->health_reporters) server->SetServing(serving);
}

void Transport::ShortenHolds(Micros delay, Micros always_allowed) {
  const transport::Crew& crew = state_->crew;
  const SteadyClock::time_point deadline = SteadyClock::now() + delay;
  crew.OnEachWorker(
      [&](size_t index) { crew.workers[index]->ShortenHolds(deadline, always_allowed); });
}

Micros Transport::LongestHold() const {
  const transport::Crew& crew = state_->crew;
  Micros longest{};
  crew.OnEachWorker(
      [&](size_t index) { longest = std::max(longest, crew.workers[index]->LongestHold()); });
  return longest;
}

void Transport::Stop(Micros grace) {
  if (!state_->control_thread.joinable()) return;
  transport::Crew& crew = state_->crew;
  const SteadyClock::time_point deadline = SteadyClock::now() + grace;
  for (transport::Port& port : state_->ports) port.StopAccepting();
  for (GrpcServer& server : state_->grpc_servers) server.BeginShutdown(grace);
  state_->EndConnections(deadline);
  for (GrpcServer& server : state_->grpc_servers) server.FinishShutdown();
  crew.OnEachWorker([this, &crew](size_t index) {
    for (std::vector<HttpHandler>& handlers : state_->http_handlers) handlers[index] = nullptr;
    crew.workers[index].reset();
  });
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
