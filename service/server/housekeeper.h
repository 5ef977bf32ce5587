#pragma once

#include <thread>

#include "absl/synchronization/notification.h"
#include "service/base/time.h"
#include "service/state/snapshots.h"
#include "service/store/memory/memory_store.h"

namespace penstock {

// A thread that saves the buckets every `interval`, and frees the memory of those
// that have become fresh, until it is destroyed. `snapshots` may be null.
class Housekeeper {
 public:
  Housekeeper(Snapshots* snapshots, MemoryStore& store, Micros interval);
  ~Housekeeper();

 private:
  void Run(Snapshots* snapshots, MemoryStore& store, Micros interval);

  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace penstock
