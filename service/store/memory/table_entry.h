#pragma once

#include <cstddef>
#include <cstdint>

#include "service/algorithms/bucket.h"
#include "service/base/digest.h"
#include "service/store/memory/priority.h"

namespace penstock {

// How a bucket in memory relates to the state directory.
enum class SaveState : uint8_t {
  // No file has it.
  kNew,
  // A file may have an older version of it.
  kChanged,
  // It has gone to a file that is not yet known to be on disk.
  kWriting,
  kSaved,
};

// A bucket and its id in 40 bytes. A bucket lives on the heap instead if it has marks, is in a
// group, has a rate of a billion, or takes 50 days to drain.
//
// An entry is plain data, so that a table can shift and copy it freely. The table must call Clear
// on an entry that it drops.
class TableEntry {
 public:
  TableEntry() = default;
  explicit TableEntry(const Digest& id) : id_(id), algorithm_(0) {}

  const Digest& id() const { return id_; }
  bool occupied() const { return algorithm_ != kEmpty; }

  // Moves the bucket into a default one. Until the next Put, the entry lacks only its marks.
  void MoveTo(Bucket& bucket);
  void Put(Bucket&& bucket, Priority priority);
  void Clear();

  // Returns the bucket, using `scratch` if it has to be unpacked.
  const Bucket& View(Bucket& scratch) const;

  // Returns the time until the bucket is fresh, which is zero or less if it already is.
  Micros TimeLeft(Instant now) const { return Micros(full_at_) - ClockOf(algorithm(), now); }
  bool IsFresh(Instant now) const { return TimeLeft(now) <= Micros::zero(); }
  bool MayForget(Instant now) const {
    return IsFresh(now) && TimeLeft(now) + std::chrono::days(kept_days()) <= Micros::zero();
  }

  // Returns the use of a fixed window, whose time left says nothing of it. Zero for the rest.
  int64_t window_use() const {
    return algorithm() == Algorithm::kFixedWindow && !on_heap_ ? window_.amount : 0;
  }
  Priority priority() const { return {static_cast<uint8_t>(worth_), named_ != 0}; }
  size_t heap_bytes() const { return on_heap_ ? heap_.bytes : 0; }

  SaveState save_state() const { return static_cast<SaveState>(save_state_); }
  void set_save_state(SaveState state) { save_state_ = static_cast<uint8_t>(state); }

 private:
  // A value of `algorithm_` that names no algorithm.
  static constexpr uint8_t kEmpty = 7;

  // A token or leaky bucket. `span` runs from `written_at` to `full_at`.
  struct Draining {
    uint64_t amount : 30;
    uint64_t rate : 30;
    uint64_t span_high : 4;
    uint64_t span_low : 38;
    uint64_t busy_ms : 26;
  };
  struct Window {
    int64_t amount : 54;
    uint64_t kept_days : 10;
    int64_t written_at;
  };
  struct OnHeap {
    Bucket* bucket;
    size_t bytes;
  };

  Algorithm algorithm() const { return static_cast<Algorithm>(algorithm_); }
  uint16_t kept_days() const {
    if (algorithm() != Algorithm::kFixedWindow) return 0;
    return on_heap_ ? heap_.bucket->kept_days : window_.kept_days;
  }
  void Unpack(Bucket& bucket) const;
  // Returns false if the bucket does not fit.
  bool Pack(const Bucket& bucket);

  Digest id_;
  uint64_t full_at_ : 52 = 0;
  uint64_t algorithm_ : 3 = kEmpty;
  uint64_t worth_ : 5 = 0;
  uint64_t named_ : 1 = 0;
  uint64_t on_heap_ : 1 = 0;
  uint64_t save_state_ : 2 = 0;
  union {
    Draining draining_{};
    Window window_;
    OnHeap heap_;
  };
};

}  // namespace penstock
