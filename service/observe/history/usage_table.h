#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

#include "service/base/digest.h"

namespace penstock {

struct CallerId {
  Digest digest;
  // Where the digest has meaning, and of what kind it is. See callers.h.
  uint64_t scope = 0;

  friend auto operator<=>(const CallerId&, const CallerId&) = default;
};

// One caller's calls in one minute. All zeros is an empty place.
struct UsageEntry {
  CallerId caller;
  uint32_t allowed = 0;
  uint32_t refused = 0;
  // The latest limit; a period of zero for none. Floats keep an entry to 40 bytes.
  float limit_count = 0;
  float limit_seconds = 0;

  bool empty() const { return allowed == 0 && refused == 0; }

  // Returns how much the entry is worth keeping. Refusals count most, except that a single call is
  // worth least whatever its verdict: a flood of invented keys is usually refused too.
  uint64_t Worth() const {
    constexpr uint64_t kRefusalWorth = 16;
    const uint64_t calls = uint64_t{allowed} + refused;
    return calls > 1 ? allowed + (kRefusalWorth * refused) : calls;
  }

  // Takes on the calls of a later entry of the same caller.
  void Absorb(const UsageEntry& later) {
    allowed += later.allowed;
    refused += later.refused;
    limit_count = later.limit_count;
    limit_seconds = later.limit_seconds;
  }
};

// A hash table of fixed size that never allocates or moves an entry. A caller has one set of eight
// places, and when they are full takes that of the entry worth least. Memory is touched only as
// callers arrive. Not thread-safe.
class UsageTable {
 public:
  static constexpr size_t kWays = 8;
  using Set = std::array<UsageEntry, kWays>;

  // `bytes` is rounded down to whole sets, but there is at least one.
  explicit UsageTable(size_t bytes);
  UsageTable(const UsageTable&) = delete;
  UsageTable& operator=(const UsageTable&) = delete;
  ~UsageTable();

  // Calls are placed a few at a time, so that the cache misses on their sets overlap.
  void Add(const UsageEntry& calls);
  void Flush();

  // Returns the sets, which lack the calls added since the last Flush.
  std::span<const Set> sets() const { return sets_; }
  bool empty() const { return empty_; }
  // Returns how many entries have given up their place.
  int64_t displaced() const { return displaced_; }

 private:
  static constexpr size_t kMaxPending = 16;

  void Place(const UsageEntry& calls, Set& set);

  std::span<Set> sets_;
  std::array<UsageEntry, kMaxPending> pending_;
  size_t pending_count_ = 0;
  bool empty_ = true;
  int64_t displaced_ = 0;
};

}  // namespace penstock
