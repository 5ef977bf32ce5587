#pragma once

#include <atomic>

#include "service/base/time.h"

namespace penstock {

// The source of time. Any thread may read it.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant Now() const = 0;
};

// The machine's clocks. The steady one starts level with the wall clock and
// runs on while the machine is suspended.
const Clock& SystemClock();

// Moves only when told to: for tests and simulations. Thread-safe.
class ManualClock final : public Clock {
 public:
  // 2027-01-01 00:00:00 UTC.
  static constexpr Micros kDefaultStart = std::chrono::seconds(1'798'761'600);

  explicit ManualClock(Micros wall = kDefaultStart) : steady_(wall) {}

  Instant Now() const override {
    const Micros steady = steady_.load();
    return {.steady = steady, .wall = steady + wall_step_.load()};
  }

  void Advance(Micros span) { steady_.store(steady_.load() + span); }

  // Moves the wall clock alone, as NTP or an operator may.
  void StepWall(Micros span) { wall_step_.store(wall_step_.load() + span); }

 private:
  std::atomic<Micros> steady_;
  std::atomic<Micros> wall_step_{};
};

}  // namespace penstock
