#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/store/redis/courier.h"
#include "service/store/store.h"

namespace penstock {

// What this instance has charged to its own copies of shared buckets and the store has yet to
// hear of: by calls refused here, and by calls decided while the store was away. The charges on
// one bucket are summed, and lapse when the copy would have forgotten them.
class Arrears {
 public:
  // Past this many buckets, further ones are not recorded.
  static constexpr size_t kMaxDebts = 16'384;

  explicit Arrears(Courier& courier) : courier_(courier) {}

  // Notes the shared charges of a transaction that was settled in memory and never sent.
  // `admitted` is the verdict on the whole call.
  void Record(const Transaction& transaction, bool admitted);

  // Sends what `bucket` is owed, so that it comes before the next errand. Its lane must be open.
  void Pay(const Digest& bucket);

  // Sends as much as the store can take without delaying calls, and drops what has lapsed.
  void PaySome(Micros wall_now);

  // Sends one charge whose outcome nobody waits for, now or when its lane opens.
  void Post(const Charge& charge, Micros void_from);

  bool empty() const { return debts_.empty(); }
  bool HasRoom(size_t debts) const { return debts_.size() + debts <= kMaxDebts; }

 private:
  // So many `units`, in steps of the charge's cost.
  struct Debt {
    Charge charge;
    int64_t units = 0;
    Micros void_from{};
    // Charged to a bucket that had no room. If it has room now, it has been reset since.
    bool void_if_room = false;
  };

  // Returns the entry, or null if there is no room.
  Debt* Add(const Debt& debt, Micros wall_now);
  static std::vector<Charge> ChargesOf(const Debt& debt);
  void Send(const Debt& debt);

  // A bucket, and what sets apart the debts on it that must not be summed: zero for takes.
  using Key = std::pair<Digest, int64_t>;

  Courier& courier_;
  absl::flat_hash_map<Key, Debt> debts_;
};

}  // namespace penstock
