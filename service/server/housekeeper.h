#pragma once

#include <thread>

#include "absl/synchronization/notification.h"
#include "service/base/time.h"
#include "service/server/stores.h"

namespace penstock {

// A thread that saves the buckets every `interval`, and frees the memory of those
// that have become fresh, until it is destroyed.
class Housekeeper {
 public:
  Housekeeper(Stores& stores, Micros interval);
  ~Housekeeper();

 private:
  void Run(Stores& stores, Micros interval);

  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace penstock
