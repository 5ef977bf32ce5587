#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "service/base/clock.h"
#include "service/store/memory/memory_store.h"

namespace penstock {

// Remembers which buckets have just refused a call, so that the next calls can be refused from
// the instance's own copies. One call in a while is let through, to see whether another instance
// has reset or refunded the bucket.
class Refusals {
 public:
  // Past this many buckets, further ones are not remembered.
  static constexpr size_t kMaxEntries = 65'536;
  static constexpr Micros kRecheckAfter = std::chrono::milliseconds(400);
  static constexpr Micros kForgetAfter = std::chrono::milliseconds(800);

  Refusals(MemoryStore& memory, const Clock& clock) : memory_(memory), clock_(clock) {}

  // From a transaction that the store has settled.
  void Learn(const Transaction& transaction);

  // If a remembered bucket still refuses `transaction`, settles it in memory and returns true.
  bool Refuse(Transaction& transaction);

  // Settles in memory as if some other limit had refused the call.
  void SettleAsRefused(Transaction& transaction);

  void Sweep();

 private:
  struct Entry {
    int64_t cost;
    Micros recheck_at;
    Micros forget_at;
  };

  bool StillRefuses(const Charge& charge);

  MemoryStore& memory_;
  const Clock& clock_;
  absl::flat_hash_map<Digest, Entry> entries_;
  Transaction look_;
};

}  // namespace penstock
