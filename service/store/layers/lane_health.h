#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <ranges>

#include "service/base/clock.h"
#include "service/store/fleet/remote_store.h"

namespace penstock {

// How each lane of the store has answered one thread of late.
class LaneHealth {
 public:
  // After a lane is back, the other instances need this long to reconnect and report their use.
  static constexpr Micros kGraceAfterOutage = std::chrono::seconds(1);
  // After a late reply, they need only to report it.
  static constexpr Micros kGraceAfterDelay = std::chrono::milliseconds(250);

  // `timers` is the clock of timeouts. Both must outlive it.
  LaneHealth(const RemoteStore& store, const Clock& timers) : store_(store), timers_(timers) {}

  Micros Now() const { return timers_.Now().steady; }

  // A lane whose reply is overdue is closed until that reply comes or its connection fails. So one
  // slow reply costs no more than its own delay, and nothing piles up behind a frozen store.
  bool IsOpen(size_t lane) const { return lanes_[lane].overdue == 0 && store_.IsUp(lane); }
  bool IsAnyOpen() const {
    return std::ranges::any_of(std::views::iota(size_t{0}, store_.lane_count()),
                               [this](size_t lane) { return IsOpen(lane); });
  }

  // Whether the store may still lack use that other instances have admitted alone.
  bool IsInGrace(size_t lane) const { return Now() < lanes_[lane].grace_until; }
  bool IsJustBack(size_t lane) const { return Now() < lanes_[lane].down_at + kGraceAfterOutage; }

  void OnOverdue(size_t lane) { ++lanes_[lane].overdue; }
  void OnOverdueEnded(size_t lane) {
    --lanes_[lane].overdue;
    OnSlow(lane);
  }
  void OnSlow(size_t lane) { ExtendGrace(lane, kGraceAfterDelay); }
  void OnDown(size_t lane) {
    lanes_[lane].down_at = Now();
    ExtendGrace(lane, kGraceAfterOutage);
  }

  // Notes the lanes that are down, and returns whether all are open.
  bool Check() {
    bool all_open = true;
    for (size_t lane = 0; lane < store_.lane_count(); ++lane) {
      if (!store_.IsUp(lane)) OnDown(lane);
      all_open &= IsOpen(lane);
    }
    return all_open;
  }

 private:
  struct Lane {
    int overdue = 0;
    Micros down_at{};
    Micros grace_until{};
  };

  void ExtendGrace(size_t lane, Micros span) {
    lanes_[lane].grace_until = std::max(lanes_[lane].grace_until, Now() + span);
  }

  const RemoteStore& store_;
  const Clock& timers_;
  std::array<Lane, RemoteStore::kMaxLanes> lanes_;
};

}  // namespace penstock
