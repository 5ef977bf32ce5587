#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/base/digest.h"
#include "service/base/event_loop.h"
#include "service/base/metric_sink.h"
#include "service/limiter/observer.h"
#include "service/net/http_exchange.h"
#include "service/observe/history/usage.h"
#include "service/rules/match/rule_set.h"

namespace penstock {

// The process's metrics, usage history, refusal log and dashboard. Any thread may call any method.
// It has one thread of its own for slow work, and must outlive all that it hands out.
class Telemetry {
 public:
  struct Options {
    // How many observers will carry load. They share the history's memory.
    int workers = 1;
    // All that usage history may hold. It is touched only as callers arrive.
    size_t history_bytes = size_t{32} << 20;
  };

  // Called at each scrape, on any thread but never on two at once.
  using Collector = absl::AnyInvocable<void(MetricSink&)>;

  // Destroying it removes its collector, and waits for a call in progress.
  class Registration {
   public:
    virtual ~Registration() = default;
  };

  Telemetry(const Clock& clock, Options options);
  ~Telemetry();

  // For one limiter. It belongs to this object.
  Observer& NewObserver();

  // Tell it of every load of the rules, the first one too.
  void OnRulesLoaded(std::shared_ptr<const RuleSet> rules);
  void OnReloadFailed(const absl::Status& error);
  // For a start at which the rule files had `error`, and the last good rules were used.
  void OnSavedRulesLoaded(std::shared_ptr<const RuleSet> rules, const absl::Status& error);

  [[nodiscard]] std::unique_ptr<Registration> AddCollector(Collector collector);

  // These two serve on `loop`, which may be a worker's: the work is done on this object's thread.
  // Destroy them before the loop. The first answers any path with the metrics.
  HttpHandler MetricsHandler(EventLoop& loop);
  // `listen_address` is the dashboard's own. On loopback, only a loopback Host is served.
  HttpHandler DashboardHandler(EventLoop& loop, std::string_view listen_address);

  // The rest may take tens of milliseconds: keep them off the workers.

  // In Prometheus's text format.
  std::string RenderMetrics() const;

  // Most first.
  std::vector<CallerUsage> TopCallers(const TopQuery& query) const;

  // kHistoryMinutes of them, ending with the current one.
  std::vector<MinuteUsage> KeyHistory(std::string_view domain, const Digest& key) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock
