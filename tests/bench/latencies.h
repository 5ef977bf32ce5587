#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <vector>

namespace penstock::bench {

// A histogram that allocates nothing while a run is timed. It resolves a microsecond up to 50 ms,
// and a millisecond from there to 50 s. Values round down.
class Latencies {
 public:
  using Micros = std::chrono::microseconds;

  void Record(Micros latency) {
    max_ = std::max(max_, latency);
    ++counts_[BucketOf(latency)];
  }

  Micros max() const { return max_; }

  uint64_t CountFrom(Micros latency) const {
    return std::accumulate(counts_.begin() + BucketOf(latency), counts_.end(), uint64_t{0});
  }

  Micros Quantile(double fraction) const {
    const double rank = fraction * static_cast<double>(CountFrom({}));
    int64_t bucket = 0;
    for (uint64_t seen = counts_[0]; static_cast<double>(seen) < rank;) seen += counts_[++bucket];
    return Micros(bucket < kFine ? bucket : (bucket - kFine) * 1000);
  }

 private:
  static constexpr int64_t kFine = 50'000;

  static int64_t BucketOf(Micros latency) {
    const int64_t us = latency.count();
    return us < kFine ? us : kFine + std::min(us / 1000, kFine - 1);
  }

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(2 * kFine);
  Micros max_{};
};

}  // namespace penstock::bench
