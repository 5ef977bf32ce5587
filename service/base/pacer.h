#pragma once

#include <chrono>
#include <thread>

namespace penstock {

// Lets a long background job rest as much as it works, in short turns. Where it
// shares a CPU with a worker, the scheduler alone would let it run for several
// milliseconds at a time.
class Pacer {
 public:
  // Rests if the turn is over. Call it between steps, with no lock held.
  void Step() {
    if (std::chrono::steady_clock::now() - resumed_ < kTurn) return;
    std::this_thread::sleep_for(kTurn);
    resumed_ = std::chrono::steady_clock::now();
  }

 private:
  static constexpr std::chrono::microseconds kTurn{500};

  std::chrono::steady_clock::time_point resumed_ = std::chrono::steady_clock::now();
};

}  // namespace penstock
