#pragma once

#include <list>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "service/observe/telemetry.h"

namespace penstock {

// The other parts of the program that add to each scrape. Thread-safe.
class Collectors {
 public:
  std::unique_ptr<Telemetry::Registration> Add(Telemetry::Collector collector) {
    const absl::MutexLock lock(mutex_);
    return std::make_unique<Entry>(*this, all_.insert(all_.end(), std::move(collector)));
  }

  void Collect(MetricSink& sink) {
    const absl::MutexLock lock(mutex_);
    for (Telemetry::Collector& collector : all_) collector(sink);
  }

 private:
  using List = std::list<Telemetry::Collector>;

  class Entry final : public Telemetry::Registration {
   public:
    Entry(Collectors& owner, List::iterator place) : owner_(owner), place_(place) {}
    ~Entry() override {
      const absl::MutexLock lock(owner_.mutex_);
      owner_.all_.erase(place_);
    }

   private:
    Collectors& owner_;
    const List::iterator place_;
  };

  absl::Mutex mutex_;
  List all_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace penstock
