#include "service/base/clock.h"

#include <ctime>

namespace penstock {
namespace {

Micros Read(clockid_t id) {
  timespec time{};
  clock_gettime(id, &time);
  return std::chrono::seconds(time.tv_sec) + Micros(time.tv_nsec / 1000);
}

class MachineClock final : public Clock {
 public:
  Instant Now() const override {
    return steps_.Complete(boot_ + Read(CLOCK_BOOTTIME), Read(CLOCK_REALTIME));
  }

  void DoubtEarlierStep(Micros step) const override { steps_.DoubtEarlierStep(step); }

 private:
  const Micros boot_ = Read(CLOCK_REALTIME) - Read(CLOCK_BOOTTIME);
  mutable StepDetector steps_;
};

}  // namespace

Instant StepDetector::Complete(Micros steady, Micros wall) {
  // A thread may be descheduled between its two readings, which is no step.
  constexpr Micros kSmallestStep = std::chrono::seconds(1);
  const Micros step = wall - steady - believed_lead_.load();
  if (step >= kSmallestStep) {
    if (stepped_at_.load() == Micros::zero()) stepped_at_ = steady;
    if (steady - stepped_at_.load() < kDoubtFor) {
      return {.steady = steady, .wall = wall, .recent_step = step};
    }
  }
  if (std::chrono::abs(step) >= kSmallestStep) believed_lead_ = wall - steady;
  if (stepped_at_.load() != Micros::zero()) stepped_at_ = Micros::zero();
  return {.steady = steady, .wall = wall};
}

const Clock& SystemClock() {
  static const Clock* const clock = new MachineClock;
  return *clock;
}

}  // namespace penstock
