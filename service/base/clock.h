#pragma once

#include <atomic>

#include "service/base/time.h"

namespace penstock {

// The source of time. Any thread may read it.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant Now() const = 0;

  // Makes `step`, which the wall clock took before this process began, count as a recent one.
  virtual void DoubtEarlierStep(Micros /*step*/) const {}
};

// Works out Instant::recent_step from successive readings of both clocks. Thread-safe.
class StepDetector {
 public:
  // After this long, a step is believed.
  static constexpr Micros kDoubtFor = std::chrono::minutes(15);

  // Returns the two readings as an instant. The clocks must have started level.
  Instant Complete(Micros steady, Micros wall);

  void DoubtEarlierStep(Micros step) { believed_lead_ = believed_lead_.load() - step; }

 private:
  // How far the wall clock is believed to be ahead of the steady one.
  std::atomic<Micros> believed_lead_;
  // When the step that is in doubt was seen, or zero if there is none.
  std::atomic<Micros> stepped_at_;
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
    return steps_.Complete(steady, steady + wall_step_.load());
  }

  void DoubtEarlierStep(Micros step) const override { steps_.DoubtEarlierStep(step); }

  void Advance(Micros span) { steady_.store(steady_.load() + span); }

  // Moves the wall clock alone, as NTP or an operator may.
  void StepWall(Micros span) { wall_step_.store(wall_step_.load() + span); }

 private:
  std::atomic<Micros> steady_;
  std::atomic<Micros> wall_step_;
  mutable StepDetector steps_;
};

}  // namespace penstock
