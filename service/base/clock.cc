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
    return {.steady = boot_ + Read(CLOCK_BOOTTIME), .wall = Read(CLOCK_REALTIME)};
  }

 private:
  const Micros boot_ = Read(CLOCK_REALTIME) - Read(CLOCK_BOOTTIME);
};

}  // namespace

const Clock& SystemClock() {
  static const Clock* const clock = new MachineClock;
  return *clock;
}

}  // namespace penstock
