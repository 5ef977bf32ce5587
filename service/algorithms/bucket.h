#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "service/algorithms/limit.h"
#include "service/base/time.h"

namespace penstock {

// A moment on the clock that ClockOf names, and a number whose meaning is the algorithm's.
struct Mark {
  Micros at{};
  int64_t value = 0;

  friend bool operator==(const Mark&, const Mark&) = default;
};

// Marks in order of time. Both ends change in amortised constant time.
class Marks {
 public:
  std::span<const Mark> view() const {
    return std::span(marks_.data(), marks_.size()).subspan(dropped_);
  }
  bool empty() const { return marks_.empty(); }
  Mark& back() { return marks_.back(); }
  Mark& operator[](size_t index) { return marks_[dropped_ + index]; }

  void PushBack(Mark mark) { marks_.push_back(mark); }
  void Insert(size_t index, Mark mark);
  void Erase(size_t index);
  void DropFront(size_t count);
  void Clear() {
    marks_.clear();
    dropped_ = 0;
  }

  size_t heap_bytes() const;

 private:
  static constexpr size_t kInline = 2;

  absl::InlinedVector<Mark, kInline> marks_;
  // Leading marks that are gone. Less than the size, unless that is zero.
  size_t dropped_ = 0;
};

// Bucket::busy_ms stops here, which means "for too long to tell".
inline constexpr int32_t kLongestBusyMs = (1 << 26) - 1;

// What one key has used of one limit. A default one is fresh: it has used
// nothing. Each algorithm's file says what `amount` and `marks` mean to it.
struct Bucket {
  Algorithm algorithm = Algorithm::kTokenBucket;
  // The size of the group of limits that last charged it. See bucket_name.h.
  uint8_t group_size = 1;
  // Fixed windows only: for how long after `full_at` a store should keep it, although it is fresh.
  // Its end is where the next window begins if the schedule has changed.
  uint16_t kept_days = 0;
  // Token and leaky buckets only: for how long it had not been fresh, at `written_at`.
  int32_t busy_ms = 0;
  // From then on it equals a fresh one. On the clock that ClockOf names.
  Micros full_at{};
  int64_t amount = 0;
  // Token and leaky buckets only: the units that drain in each period.
  int64_t rate = 0;
  // When a charge last changed it, on the steady clock.
  Micros written_at{};
  Marks marks;
};

// Fixed windows follow the wall clock, and everything else the steady one. A window
// is kept for as long as a recent step of the wall clock may yet be put back.
constexpr Micros ClockOf(Algorithm algorithm, Instant now) {
  return algorithm == Algorithm::kFixedWindow ? now.wall - now.recent_step : now.steady;
}

inline bool IsFresh(const Bucket& bucket, Instant now) {
  return bucket.full_at <= ClockOf(bucket.algorithm, now);
}

// Whether a store has no more need of it.
inline bool MayForget(const Bucket& bucket, Instant now) {
  return bucket.full_at + std::chrono::days(bucket.kept_days) <= ClockOf(bucket.algorithm, now);
}

// Moves a bucket to a steady clock that is `ahead` of its own.
void ShiftSteadyTimes(Bucket& bucket, Micros ahead);

}  // namespace penstock
