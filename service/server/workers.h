#pragma once

#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "service/base/event_loop.h"
#include "service/limiter/limiter.h"
#include "service/store/store.h"

namespace penstock {

// One thread that decides calls, and what belongs to it.
struct Worker {
  EventLoop loop;
  std::unique_ptr<Store> store;
  std::unique_ptr<Limiter> limiter;
  std::thread thread;
};

// The running workers, and the config that they share. Any thread that is not a
// worker may call any method.
class Workers {
 public:
  // This runs on each worker's thread, and must give the worker a store and a limiter.
  using SetUp = absl::FunctionRef<void(Worker&, const Config&)>;

  Workers(int count, Config config, SetUp set_up);
  ~Workers();

  std::span<const std::unique_ptr<Worker>> all() const { return workers_; }
  std::vector<EventLoop*> loops() const;

  // Each returns once every worker decides by the new config. The old one is
  // freed on the calling thread.
  void SetRules(std::shared_ptr<const RuleSet> rules);
  void SetOverrides(std::shared_ptr<const Overrides> overrides);

  Config config() const;

 private:
  void RunOnEach(absl::FunctionRef<void(Worker&)> task);
  void Publish(Config config) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::vector<std::unique_ptr<Worker>> workers_;
  mutable absl::Mutex mutex_;
  Config config_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace penstock
