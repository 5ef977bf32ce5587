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
    limit_ = limit;
    now_ = now.steady;
    const Big drained = Big{(now_ - admitted_at_).count()} * std::max(rate_, limit.count);
    used_ = std::max<Big>(used_then_ - drained, 0);
  }

 protected:
  Big Scaled(int64_t units) const { return Big{units} * limit_.period.count(); }
  int64_t UnitsUsed() const { return static_cast<int64_t>(Ceil(used_, Scaled(1))); }

  void Admit(int64_t cost) {
    used_then_ = used_ += Scaled(cost);
    admitted_at_ = now_;
    rate_ = limit_.count;
  }

  Limit limit_;
  Micros now_;
  Big used_ = 0;
  // As the last admitted call left them.
  Big used_then_ = 0;
  Micros admitted_at_{};
  int64_t rate_ = 0;
};

class TokenModel final : public Draining {
 public:
  using Draining::Draining;

  bool Call(int64_t cost) override {
    const Big missing = Scaled(cost) - std::max<Big>(Balance(), 0);
    if (Balance() < Scaled(cost)) {
      const bool opens = Balance() >= 0;
      if (!opens && (!window_end_ || now_ >= *window_end_)) return false;
      const Big overdrawn =
          (opens ? 0 : std::max<Big>(overdrawn_, -Remaining())) + Ceil(missing, Scaled(1));
      if (overdrawn > Capacity(limit_) - Top()) return false;
      overdrawn_ = overdrawn;
      if (opens) window_end_ = now_ + limit_.burst_window;
    } else {
      window_end_.reset();
    }
    Admit(cost);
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
    Admit(cost);
    return true;
  }

  int64_t Remaining() const override {
    const int64_t places = limit_.queue + 1 - UnitsUsed();
    const int64_t costliest_call = std::max(limit_.count, limit_.queue + 1);
    return places > -costliest_call && rate_ <= limit_.count ? std::max<int64_t>(places, 0)
                                                             : places;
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
