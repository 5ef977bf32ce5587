#include "service/server/housekeeper.h"

#include <pthread.h>

#include <chrono>

#include "absl/time/time.h"
#include "service/base/pacer.h"

namespace penstock {
namespace {

// A growing shard drops its fresh buckets by itself, so sweeping can be slow.
constexpr size_t kRoundsPerSweep = 8;

}  // namespace

Housekeeper::Housekeeper(Stores& stores, Micros interval)
    : thread_([this, &stores, interval] { Run(stores, interval); }) {}

Housekeeper::~Housekeeper() {
  stop_.Notify();
  thread_.join();
}

void Housekeeper::Run(Stores& stores, Micros interval) {
  using std::chrono::steady_clock;
  pthread_setname_np(pthread_self(), "housekeeper");
  steady_clock::time_point next = steady_clock::now() + interval;
  for (size_t round = 0;
       !stop_.WaitForNotificationWithTimeout(absl::FromChrono(next - steady_clock::now()));
       ++round) {
    next = steady_clock::now() + interval;
    stores.SaveChanges();
    Pacer pacer;
    for (size_t shard = round % kRoundsPerSweep; shard < stores.memory().shard_count();
         shard += kRoundsPerSweep) {
      stores.memory().Sweep(shard);
      pacer.Step();
    }
  }
}

}  // namespace penstock
