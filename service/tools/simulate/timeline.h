#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "service/base/time.h"

namespace penstock {

// Calls over time, in a bounded number of bins that widen as time passes. A bin's width is a round
// span, and it starts at a multiple of it.
class Timeline {
 public:
  struct Bin {
    int64_t allowed = 0;
    int64_t refused = 0;
  };

  // Times are above zero and never go back.
  void Add(Micros at, bool allowed);

  // The same calls in no more than `max_bins`, which is at least 2.
  Timeline Coarsened(size_t max_bins) const;

  Micros start() const { return start_; }
  Micros width() const { return width_; }
  const std::vector<Bin>& bins() const { return bins_; }

 private:
  Timeline Covering(Micros last, size_t max_bins) const;

  Micros start_{};
  Micros width_ = std::chrono::milliseconds(1);
  std::vector<Bin> bins_;
};

}  // namespace penstock
