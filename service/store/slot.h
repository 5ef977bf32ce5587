#pragma once

#include <cstddef>
#include <cstdint>

#include "service/algorithms/bucket.h"
#include "service/base/digest.h"

namespace penstock {

// How much would be lost by forgetting a bucket. Below kSpent it is the share
// of the limit that was in use when the bucket was last charged.
using Worth = uint8_t;
inline constexpr Worth kSpent = 30;
inline constexpr Worth kRefusing = 31;

// A bucket and its id in 40 bytes. One with marks, in a group, or with a rate of a billion
// or 50 days to drain, lives on the heap instead.
//
// A slot is plain data, so that a table can shift and copy it freely. The table
// must call Clear on one that it drops.
class Slot {
 public:
  Slot() = default;
  explicit Slot(const Digest& id) : id_(id), occupied_(1) {}

  const Digest& id() const { return id_; }
  bool occupied() const { return occupied_; }

  // Moves the bucket into a default one. Until the next Put, only its marks are
  // missing here.
  void MoveTo(Bucket& bucket);
  void Put(Bucket&& bucket, Worth worth);
  void Clear();

  // Returns the bucket, using `scratch` if it has to be unpacked.
  const Bucket& View(Bucket& scratch) const;

  // Until it is fresh. Zero or less if it is.
  Micros TimeLeft(Instant now) const {
    return Micros(full_at_) - ClockOf(static_cast<Algorithm>(algorithm_), now);
  }
  Worth worth() const { return worth_; }
  size_t heap_bytes() const { return on_heap_ ? heap_.bytes : 0; }

  bool changed() const { return changed_; }
  bool exported() const { return exported_; }
  void MarkExported() {
    exported_ = 1;
    changed_ = 0;
  }

 private:
  // A token or leaky bucket. `span` runs from `written_at` to `full_at`.
  struct Draining {
    uint64_t amount : 30;
    uint64_t rate : 30;
    uint64_t span_high : 4;
    uint64_t span_low : 38;
    uint64_t busy_ms : 26;
  };
  struct Window {
    int64_t amount;
    int64_t written_at;
  };
  struct OnHeap {
    Bucket* bucket;
    size_t bytes;
  };

  void Unpack(Bucket& bucket) const;
  // Returns false if it does not fit.
  bool Pack(const Bucket& bucket);

  Digest id_;
  uint64_t full_at_ : 52 = 0;
  uint64_t algorithm_ : 3 = 0;
  uint64_t worth_ : 5 = 0;
  uint64_t occupied_ : 1 = 0;
  uint64_t on_heap_ : 1 = 0;
  uint64_t changed_ : 1 = 0;
  uint64_t exported_ : 1 = 0;
  union {
    Draining draining_{};
    Window window_;
    OnHeap heap_;
  };
};

}  // namespace penstock
