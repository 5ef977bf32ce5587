#include "tests/algorithms/models.h"

#include <algorithm>
#include <deque>
#include <optional>

namespace penstock {
namespace {

using Big = __int128_t;

Big Ceil(Big dividend, Big divisor) { return (dividend + divisor - 1) / divisor; }

// Use that drains at the rate, held as a fraction whose denominator is the period.
class Draining : public Model {
 public:
  Draining(const Limit& limit, Instant now) : limit_(limit), now_(now.steady) {}

  void MoveTo(const Limit& limit, Instant now) override {
    used_ = std::max<Big>(used_ - (Big{(now.steady - now_).count()} * limit_.count), 0);
    now_ = now.steady;
    if (limit.count != limit_.count || limit.period != limit_.period ||
        limit.algorithm == Algorithm::kTokenBucket) {
      const Big kept = std::min(used_, Scaled(Capacity(limit)));
      used_ = (kept / Scaled(1) * limit.period.count()) +
              Ceil(kept % Scaled(1) * limit.period.count(), Scaled(1));
    }
    limit_ = limit;
  }

 protected:
  Big Scaled(int64_t units) const { return Big{units} * limit_.period.count(); }
  int64_t UnitsUsed() const { return static_cast<int64_t>(Ceil(used_, Scaled(1))); }

  Limit limit_;
  Micros now_;
  Big used_ = 0;
};

class TokenModel final : public Draining {
 public:
  using Draining::Draining;

  void MoveTo(const Limit& limit, Instant now) override {
    Draining::MoveTo(limit, now);
    if (Balance() >= 0) window_end_.reset();
    overdrawn_ = std::max<Big>(overdrawn_, -Remaining());
  }

  bool Call(int64_t cost) override {
    const Big missing = Scaled(cost) - std::max<Big>(Balance(), 0);
    if (Balance() < Scaled(cost)) {
      const bool opens = Balance() >= 0;
      if (!opens && (!window_end_ || now_ >= *window_end_)) return false;
      const Big overdrawn = (opens ? 0 : overdrawn_) + Ceil(missing, Scaled(1));
      if (overdrawn > Capacity(limit_) - Top()) return false;
      overdrawn_ = overdrawn;
      if (opens) window_end_ = now_ + limit_.burst_window;
    }
    used_ += Scaled(cost);
    return true;
  }

  int64_t Remaining() const override { return Top() - UnitsUsed(); }

 private:
  int64_t Top() const { return limit_.burst_window.count() > 0 ? limit_.count : limit_.burst; }
  Big Balance() const { return Scaled(Top()) - used_; }

  std::optional<Micros> window_end_;
  Big overdrawn_ = 0;
};

class LeakyModel final : public Draining {
 public:
  using Draining::Draining;

  bool Call(int64_t cost) override {
    if (UnitsUsed() > limit_.queue || cost > std::max(limit_.count, limit_.queue + 1)) return false;
    used_ += Scaled(cost);
    return true;
  }

  int64_t Remaining() const override {
    return std::max<int64_t>(limit_.queue + 1 - UnitsUsed(), 0);
  }
};

// Every call, each weighed by its age. Only the count of its limit may change.
class WindowModel final : public Model {
 public:
  WindowModel(const Limit& limit, Instant now) : limit_(limit), now_(now) {}

  void MoveTo(const Limit& limit, Instant now) override {
    limit_ = limit;
    now_ = now;
    while (!calls_.empty() && Weight(calls_.front().at) == 0) calls_.pop_front();
    // A lowered limit forgets the oldest units that it cannot hold.
    while (Remaining() < 0) {
      Past& oldest = calls_.front();
      const Big excess = Used() - (Big{limit_.count} * Period());
      oldest.cost -=
          static_cast<int64_t>(std::min<Big>(Ceil(excess, Weight(oldest.at)), oldest.cost));
      if (oldest.cost == 0) calls_.pop_front();
    }
  }

  bool Call(int64_t cost) override {
    if (cost > Remaining()) return false;
    calls_.push_back({.at = now_, .cost = cost});
    return true;
  }

  int64_t Remaining() const override {
    return limit_.count - static_cast<int64_t>(Ceil(Used(), Period()));
  }

 private:
  struct Past {
    Instant at;
    int64_t cost;
  };

  Big Period() const { return limit_.period.count(); }

  // From 0 to the period.
  Big Weight(Instant at) const {
    if (limit_.algorithm == Algorithm::kFixedWindow) {
      return at.wall / limit_.period >= now_.wall / limit_.period ? Period() : 0;
    }
    if (limit_.algorithm == Algorithm::kSlidingLog) {
      return now_.steady - at.steady < limit_.period ? Period() : 0;
    }
    const Big slot_end = ((Big{at.steady.count()} * limit_.slots / Period()) + 1) * Period();
    const Big window_start = Big{(now_.steady - limit_.period).count()} * limit_.slots;
    return std::clamp<Big>(slot_end - window_start, 0, Period());
  }

  Big Used() const {
    Big used = 0;
    for (const Past& call : calls_) used += call.cost * Weight(call.at);
    return used;
  }

  Limit limit_;
  Instant now_;
  std::deque<Past> calls_;
};

}  // namespace

std::unique_ptr<Model> ModelOf(const Limit& limit, Instant now) {
  if (limit.algorithm == Algorithm::kTokenBucket) return std::make_unique<TokenModel>(limit, now);
  if (limit.algorithm == Algorithm::kLeakyBucket) return std::make_unique<LeakyModel>(limit, now);
  return std::make_unique<WindowModel>(limit, now);
}

}  // namespace penstock
