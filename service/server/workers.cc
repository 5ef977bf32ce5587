#include "service/server/workers.h"

#include <pthread.h>

#include <utility>

namespace penstock {

Workers::Workers(int count, Config config, SetUp set_up) : config_(config) {
  for (int i = 0; i < count; ++i) {
    Worker& worker = *workers_.emplace_back(std::make_unique<Worker>());
    worker.thread = std::thread([&worker] {
      pthread_setname_np(pthread_self(), "worker");
      worker.loop.Run();
    });
  }
  RunOnEach([&](Worker& worker) { set_up(worker, config); });
}

Workers::~Workers() {
  RunOnEach([](Worker& worker) {
    worker.store.reset();
    worker.limiter.reset();
  });
  for (const auto& worker : workers_) {
    worker->loop.Stop();
    worker->thread.join();
  }
}

std::vector<EventLoop*> Workers::loops() const {
  std::vector<EventLoop*> loops;
  loops.reserve(workers_.size());
  for (const auto& worker : workers_) loops.push_back(&worker->loop);
  return loops;
}

void Workers::SetRules(std::shared_ptr<const RuleSet> rules) {
  const absl::MutexLock lock(mutex_);
  Publish({.rules = std::move(rules), .overrides = config_.overrides});
}

void Workers::SetOverrides(std::shared_ptr<const Overrides> overrides) {
  const absl::MutexLock lock(mutex_);
  Publish({.rules = config_.rules, .overrides = std::move(overrides)});
}

Config Workers::config() const {
  const absl::MutexLock lock(mutex_);
  return config_;
}

void Workers::Publish(Config config) {
  RunOnEach([&](Worker& worker) { worker.limiter->SetConfig(config); });
  config_ = std::move(config);
}

// Workers run the task one at a time, so that tasks need not be safe to run side by side.
void Workers::RunOnEach(absl::FunctionRef<void(Worker&)> task) {
  for (const auto& worker : workers_) worker->loop.PostAndWait([&] { task(*worker); });
}

}  // namespace penstock
