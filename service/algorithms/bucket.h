#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "service/algorithms/limit.h"
#include "service/base/time.h"

namespace penstock {

// A moment on the steady clock, and a number whose meaning is the algorithm's.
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

// What one key has used of one limit. A default one is fresh: it has used
// nothing. Each algorithm's file says what `amount` and `marks` mean to it.
struct Bucket {
  Algorithm algorithm = Algorithm::kTokenBucket;
  // From then on it equals a fresh one. On the clock that ClockOf names.
  Micros full_at{};
  int64_t amount = 0;
  // The limit that it was last charged under.
  int64_t count = 0;
  Micros period{};
  Marks marks;
};

// Fixed windows follow the wall clock, and everything else the steady one.
constexpr Micros ClockOf(Algorithm algorithm, Instant now) {
  return algorithm == Algorithm::kFixedWindow ? now.wall : now.steady;
}

inline bool IsFresh(const Bucket& bucket, Instant now) {
  return bucket.full_at <= ClockOf(bucket.algorithm, now);
}

}  // namespace penstock
