#include "service/store/redis/redis_store.h"

#include <chrono>
#include <optional>
#include <utility>

namespace penstock {
namespace {

// Quiet ticks before a worker calls itself recovered, so that a flapping store logs little. It
// uses the store again sooner.
constexpr int kTicksToRecover = 10;
// A timer that fires later than this shows that this process, and maybe the machine, stood still.
constexpr Micros kStall = std::chrono::milliseconds(1);

Micros Now() { return SystemClock().Now().steady; }

}  // namespace

RedisStore::RedisStore(EventLoop& loop, RedisConfig config, Fleet& fleet, Options options)
    : fleet_(fleet),
      sender_(loop, std::move(config), fleet, options.use_own_clock),
      layers_(sender_, fleet, SystemClock(), options.layers,
              {.on_waiting =
                   [this] {
                     if (!deadline_.pending()) deadline_.Start(fleet_.timeout());
                   },
               .on_decided_alone = [this] { Degrade(); }}),
      deadline_(loop, [this] { OnDeadline(); }),
      tick_(loop, [this] { Tick(); }) {
  tick_.StartAtEndOfTurn();
}

void RedisStore::OnDeadline() {
  Fallback& fallback = layers_.fallback();
  const auto overdue_by = [&] { return Now() - fallback.next_deadline().value_or(kNever); };
  if (overdue_by() >= Micros::zero()) sender_.router().Poll();
  if (overdue_by() > kStall && !std::exchange(deadline_extended_, true)) {
    return deadline_.Start(fleet_.timeout() / 5);
  }
  deadline_extended_ = false;
  fallback.AnswerOverdue();
  if (fallback.next_deadline()) deadline_.Start(std::max(-overdue_by(), Micros::zero()));
}

void RedisStore::Degrade() {
  if (std::exchange(ticks_to_recover_, kTicksToRecover) > 0) return;
  const Router& router = sender_.router();
  fleet_.health().OnDegraded(router.AllUp() ? "no reply within the store timeout"
                                            : router.problem());
}

void RedisStore::Tick() {
  tick_.Start(FleetStore::kTick);
  const bool all_open = layers_.Tick();
  fleet_.health().Add(sender_.TakeCounts());
  if (!all_open) {
    Degrade();
  } else if (ticks_to_recover_ > 1) {
    --ticks_to_recover_;
  } else if (ticks_to_recover_ == 1 && !layers_.has_backlog()) {
    ticks_to_recover_ = 0;
    fleet_.health().OnRecovered();
  }
}

}  // namespace penstock
