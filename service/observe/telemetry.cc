#include "service/observe/telemetry.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "service/dashboard/data.h"
#include "service/dashboard/site.h"
#include "service/observe/collectors.h"
#include "service/observe/history/callers.h"
#include "service/observe/history/history.h"
#include "service/observe/logging/logging.h"
#include "service/observe/metrics/counters.h"
#include "service/observe/metrics/exposition.h"
#include "service/observe/metrics/metrics.h"
#include "service/observe/rules_status.h"
#include "service/observe/worker_observer.h"

namespace penstock {
namespace {

// Requests that wait for the telemetry thread. More are answered 503.
constexpr int kMaxWaitingRequests = 32;
constexpr int kRecentMinutes = 5;

constexpr std::string_view kText = "text/plain; charset=utf-8";
constexpr std::string_view kJson = "application/json";
constexpr std::string_view kMetrics = "text/plain; version=0.0.4; charset=utf-8";
constexpr std::array<HttpHeader, 1> kGzipped = {{{.name = "Content-Encoding", .value = "gzip"}}};

std::string Gzip(std::string text) {
  constexpr int kWithGzipHeader = 16;
  constexpr int kDefaultMemoryLevel = 8;
  z_stream stream{};
  CHECK_EQ(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                        kDefaultMemoryLevel, Z_DEFAULT_STRATEGY),
           Z_OK);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  CHECK_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

}  // namespace

struct Telemetry::State {
  // Gives the body of a 200, or nothing for a 400.
  using SlowWork = absl::AnyInvocable<std::optional<std::string>()>;

  State(const Clock& clock, const Options& options)
      : clock(clock), options(options), history(clock, options.history_bytes, options.workers) {}

  void Run() {
    std::optional<Timer> timer;
    timer.emplace(loop, [this, &timer] {
      history.Tick();
      // The wall clock may step, so it is never trusted for long.
      constexpr Micros kLongestWait = std::chrono::seconds(2);
      timer->Start(kLongestWait - (clock.Now().wall % kLongestWait));
    });
    timer->StartAtEndOfTurn();
    loop.Run();
  }

  RulesStatus Status() {
    const absl::MutexLock lock(mutex);
    return status;
  }

  Tallies SumTallies() {
    const absl::MutexLock lock(mutex);
    Tallies total;
    for (WorkerObserver& observer : observers) observer.tallies().AddTo(total);
    return total;
  }

  // Does `work` on this object's thread, and responds from `origin`, the exchange's own loop.
  // `head` is the response but for its body.
  void RespondLater(EventLoop& origin, HttpExchange& exchange, HttpResponse head, SlowWork work) {
    if (++waiting_requests > kMaxWaitingRequests) {
      --waiting_requests;
      exchange.Respond(SiteResponse(503, kText, "Too many requests are waiting.\n"), {});
      return;
    }
    loop.Post([this, &origin, &exchange, head, work = std::move(work)]() mutable {
      std::optional<std::string> body = work();
      --waiting_requests;
      origin.Post([&exchange, head, body = std::move(body)]() mutable {
        if (body) head.body = *body;
        exchange.Respond(body ? head : SiteResponse(400, kText, "The request is malformed.\n"), {});
      });
    });
  }

  // Null if the dashboard has no such resource. What may be a key comes only in a POST's body.
  SlowWork DashboardWork(std::string_view method, std::string_view path, std::string_view body) {
    if (method == "GET" && (path == "/api/overview/hour" || path == "/api/overview/recent")) {
      const int minutes = path.ends_with("hour") ? kHistoryMinutes : kRecentMinutes;
      return [this, minutes] { return OverviewJson(Status(), SumTallies(), history, minutes); };
    }
    if (method == "POST" && path == "/api/find") {
      return [this, text = std::string(body)] { return FindJson(Status(), history, text); };
    }
    if (method == "POST" && path == "/api/history") {
      return [this, id = std::string(body)] { return HistoryJson(history, id); };
    }
    return nullptr;
  }

  void ServeDashboard(EventLoop& origin, HttpExchange& exchange) {
    const std::string_view path = exchange.target().substr(0, exchange.target().find('?'));
    const std::optional<HttpResponse> file = SiteFile(path);
    if (file && (exchange.method() == "GET" || exchange.method() == "HEAD")) {
      exchange.Respond(*file, {});
    } else if (SlowWork work = DashboardWork(exchange.method(), path, exchange.body())) {
      RespondLater(origin, exchange, SiteResponse(200, kJson, {}), std::move(work));
    } else {
      exchange.Respond(SiteResponse(404, kText, "Not found. The dashboard is at /.\n"), {});
    }
  }

  const Clock& clock;
  const Options options;
  History history;
  OpenLeases leases;
  Collectors collectors;
  std::atomic<int> waiting_requests = 0;

  absl::Mutex mutex;
  RulesStatus status ABSL_GUARDED_BY(mutex);
  std::deque<WorkerObserver> observers ABSL_GUARDED_BY(mutex);

  EventLoop loop;
  std::thread thread{[this] { Run(); }};
};

Telemetry::Telemetry(const Clock& clock, Options options)
    : state_(std::make_unique<State>(clock, options)) {}

Telemetry::~Telemetry() {
  state_->loop.Stop();
  state_->thread.join();
}

Observer& Telemetry::NewObserver() {
  History::Recorder& recorder = state_->history.NewRecorder();
  const absl::MutexLock lock(state_->mutex);
  return state_->observers.emplace_back(recorder, state_->leases);
}

void Telemetry::OnRulesLoaded(std::shared_ptr<const RuleSet> rules) {
  absl::flat_hash_set<uint64_t> ids;
  for (const Domain& domain : rules->domains()) {
    ids.insert(DomainId(domain));
    for (const Rule* rule : domain.Rules()) ids.insert(rule->id);
  }
  auto callers = std::make_shared<const CallerDirectory>(rules);

  const absl::MutexLock lock(state_->mutex);
  for (WorkerObserver& observer : state_->observers) observer.tallies().Retain(ids);
  RulesStatus& status = state_->status;
  status.rules = std::move(rules);
  status.callers = std::move(callers);
  status.loaded_at = state_->clock.Now().wall;
  status.error.clear();
  status.from_saved_copy = false;
  ++status.loads;
}

void Telemetry::OnSavedRulesLoaded(std::shared_ptr<const RuleSet> rules,
                                   const absl::Status& error) {
  OnRulesLoaded(std::move(rules));
  OnReloadFailed(error);
  const absl::MutexLock lock(state_->mutex);
  state_->status.from_saved_copy = true;
  state_->status.loads = 0;
}

void Telemetry::OnReloadFailed(const absl::Status& error) {
  const absl::MutexLock lock(state_->mutex);
  state_->status.error = error.message();
  ++state_->status.failed_loads;
}

std::unique_ptr<Telemetry::Registration> Telemetry::AddCollector(Collector collector) {
  return state_->collectors.Add(std::move(collector));
}

HttpHandler Telemetry::MetricsHandler(EventLoop& loop) {
  return [this, &loop](HttpExchange& exchange) {
    // The worker must copy the page, which with thousands of rules is megabytes unless compressed.
    const bool gzip = std::ranges::any_of(exchange.headers("accept-encoding"), [](auto codings) {
      return absl::StrContains(codings, "gzip");
    });
    HttpResponse head = {.content_type = kMetrics};
    if (gzip) head.headers = kGzipped;
    state_->RespondLater(loop, exchange, head,
                         [this, gzip] { return gzip ? Gzip(RenderMetrics()) : RenderMetrics(); });
  };
}

HttpHandler Telemetry::DashboardHandler(EventLoop& loop, std::string_view listen_address) {
  return [this, &loop, local_only = IsLoopback(listen_address)](HttpExchange& exchange) {
    // A web page can point its own name at 127.0.0.1, but cannot hide that name.
    const auto hosts = exchange.headers("host");
    if (local_only && (hosts.size() != 1 || !IsLoopback(hosts.front()))) {
      exchange.Respond(SiteResponse(403, kText, "Open the dashboard as localhost.\n"), {});
      return;
    }
    state_->ServeDashboard(loop, exchange);
  };
}

std::string Telemetry::RenderMetrics() const {
  const RulesStatus status = state_->Status();
  const Tallies tallies = state_->SumTallies();
  Exposition out;
  WriteMetrics(status, tallies, out);
  WriteReferenceMetrics(status, tallies, out);

  const History::Stats history = state_->history.stats();
  out.Gauge("penstock_history_memory_bytes", "Memory that usage history holds.", {},
            static_cast<double>(history.bytes));
  out.Counter("penstock_history_forgotten_total",
              "Callers left out of a minute's history for lack of memory.", {},
              static_cast<double>(history.forgotten));
  out.Counter("penstock_log_lines_dropped_total", "Log lines that the reader was too slow for.", {},
              static_cast<double>(DroppedLogLines()));
  state_->collectors.Collect(out);
  return out.Text();
}

std::vector<CallerUsage> Telemetry::TopCallers(const TopQuery& query) const {
  CallerDirectory::Ranking top = state_->Status().callers->Top(state_->history, query);
  std::vector<CallerUsage> callers;
  for (NamedCaller& caller :
       query.order == TopQuery::Order::kCalls ? top.by_calls : top.by_refusals) {
    callers.push_back(std::move(caller.usage));
  }
  return callers;
}

std::vector<MinuteUsage> Telemetry::KeyHistory(std::string_view domain, const Digest& key) const {
  return state_->history.Minutes(KeyCaller(domain, key));
}

}  // namespace penstock
