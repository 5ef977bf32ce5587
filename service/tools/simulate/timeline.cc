#include "service/tools/simulate/timeline.h"

#include <algorithm>
#include <array>

namespace penstock {
namespace {

constexpr size_t kMaxBins = 4096;

// The narrowest round width that is a multiple of `width` and passes `fits`.
template <typename Predicate>
Micros Widen(Micros width, Predicate fits) {
  using namespace std::chrono_literals;
  static constexpr auto kRound = std::to_array<Micros>(
      {1ms, 2ms,  5ms,  10ms, 20ms,  50ms,  100ms, 200ms, 500ms, 1s, 2s, 5s,  10s, 20s,
       30s, 1min, 2min, 5min, 10min, 20min, 30min, 1h,    2h,    3h, 6h, 12h, 24h});
  for (const Micros round : kRound) {
    if (round % width == Micros::zero() && fits(round)) return round;
  }
  width = std::max(width, kRound.back());
  while (!fits(width)) width *= 2;
  return width;
}

}  // namespace

void Timeline::Add(Micros at, bool allowed) {
  if (bins_.empty()) start_ = at - at % width_;
  if (at >= start_ + width_ * std::ssize(bins_)) {
    if (at >= start_ + width_ * int64_t{kMaxBins}) *this = Covering(at, kMaxBins);
    bins_.resize(static_cast<size_t>((at - start_) / width_) + 1);
  }
  ++(allowed ? bins_.back().allowed : bins_.back().refused);
}

Timeline Timeline::Coarsened(size_t max_bins) const {
  return bins_.empty() ? *this : Covering(start_ + width_ * (std::ssize(bins_) - 1), max_bins);
}

Timeline Timeline::Covering(Micros last, size_t max_bins) const {
  Timeline coarse;
  coarse.width_ = Widen(width_, [&](Micros width) {
    return static_cast<size_t>((last / width) - (start_ / width)) < max_bins;
  });
  coarse.start_ = start_ - start_ % coarse.width_;
  Micros at = start_;
  for (const Bin& bin : bins_) {
    coarse.bins_.resize(static_cast<size_t>((at - coarse.start_) / coarse.width_) + 1);
    coarse.bins_.back().allowed += bin.allowed;
    coarse.bins_.back().refused += bin.refused;
    at += width_;
  }
  return coarse;
}

}  // namespace penstock
