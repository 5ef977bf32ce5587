#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "service/store/fleet/fleet.h"
#include "service/store/layers/pool.h"
#include "service/store/layers/unsent_use.h"

namespace penstock {

// The layer that remembers which buckets have just refused a call, so that the next calls can be
// refused without the shared store. One call in a while is let through, to see whether another
// instance has reset or refunded the bucket.
class RefusalCache final : public Store {
 public:
  // Past this many buckets, further ones are not remembered.
  static constexpr size_t kMaxEntries = 65'536;
  static constexpr Micros kRecheckAfter = std::chrono::milliseconds(400);
  static constexpr Micros kForgetAfter = std::chrono::milliseconds(800);

  // `unsent` hears of the limits that count refused calls. All must outlive it.
  RefusalCache(Store& next, UnsentUse& unsent, Fleet& fleet)
      : next_(next), unsent_(unsent), fleet_(fleet) {}

  void Apply(Transaction& transaction, Done done) override;

  // Frees the entries that have run out.
  void Sweep();

  // Returns and clears the number of calls refused here.
  int64_t TakeCount() { return std::exchange(refused_, 0); }

 private:
  struct Entry {
    int64_t cost;
    Micros recheck_at;
    Micros forget_at;
  };
  struct Call {
    Transaction* transaction = nullptr;
    Done done;
  };

  void Learn(const Transaction& transaction);
  // If a remembered bucket still refuses `transaction`, settles it and returns true.
  bool Refuse(Transaction& transaction);
  bool StillRefuses(const Charge& charge);

  Store& next_;
  UnsentUse& unsent_;
  Fleet& fleet_;
  absl::flat_hash_map<Digest, Entry> entries_;
  Pool<Call> calls_;
  Transaction look_;
  int64_t refused_ = 0;
};

}  // namespace penstock
