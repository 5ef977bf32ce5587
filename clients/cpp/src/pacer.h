#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

namespace penstock::client {

using Seconds = std::chrono::duration<double>;

// Returns false if `stop` came first.
bool Sleep(Seconds pause, const std::stop_token& stop);

// Spaces the calls in each lane, first come first served. Threads may share it.
class Pacer {
 public:
  using LaneName = std::vector<std::string>;

  // Waits until the lane is due, and makes it due again `interval` later. A turn taken up to
  // `catch_up` late does not put off the next. Returns false, having used nothing, on `stop`.
  bool TakeTurn(const LaneName& name, Seconds interval, Seconds catch_up,
                const std::stop_token& stop);

 private:
  using Time = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

  struct Lane {
    Time due = Time::min();
    std::list<std::condition_variable_any> queue;
  };

  void Sweep();

  // Not absl::Mutex, which cannot wait on a stop token.
  std::mutex mutex_;
  std::map<LaneName, Lane> lanes_;
  size_t sweep_at_ = 0;
};

}  // namespace penstock::client
