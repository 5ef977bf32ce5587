#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "service/store/fleet/fleet.h"
#include "service/store/layers/lane_health.h"

namespace penstock {

// The layer that tells the shared store what this instance has charged without it: for calls
// refused here, and for calls decided while the store was away. A bucket's unsent use goes before
// the next call on it. The use is kept in a bucket, so the store hears only what would still be
// counted.
class UnsentUse final : public Store {
 public:
  // Past this many buckets, further ones are left for a scan of memory to find.
  static constexpr size_t kMaxListed = 65'536;

  // All must outlive it.
  UnsentUse(RemoteStore& store, Fleet& fleet, LaneHealth& lanes)
      : store_(store), fleet_(fleet), lanes_(lanes) {}

  void Apply(Transaction& transaction, Done done) override;

  // Records that a shared charge was taken without the store.
  void AddTaken(const Charge& charge);

  // Records a refund, a release or a renewal. Returns the units of it that cancel unsent use, and
  // so need not be sent.
  int64_t AddGivenBack(const Charge& charge);

  // Records a settlement. If its hold is unsent, it is made here, and this returns the takes and
  // refunds that it came to. Otherwise it is queued whole, for the store to judge.
  std::vector<Charge> AddSettlement(std::span<const Charge> settlement);

  // Sends a refund or a release at once, or else queues it. Nobody waits for its outcome.
  void SendSoon(const Charge& charge);

  // Sends as much as the store can take without delaying calls. Call it often.
  void SendSome();

  // Sends one bucket's unsent use. Its lane must be up.
  void Send(const Digest& id);

  // `callback` runs whenever the store has answered all that was sent.
  void OnIdle(absl::AnyInvocable<void()> callback) { on_idle_ = std::move(callback); }

  bool has_repeats() const { return !to_repeat_.empty(); }
  size_t in_flight() const { return in_flight_; }

 private:
  bool SendUseFromBeforeJoining(const Digest& id);
  void SendMerge(BucketMerge merge);
  void PutBack(const BucketMerge& merge);
  void SendCharge(const UnsentCharge& unsent);
  void OnSent(const absl::Status& status);

  RemoteStore& store_;
  Fleet& fleet_;
  LaneHealth& lanes_;
  absl::flat_hash_set<Digest> listed_;
  // Merges whose reply was lost. The store knows whether they ran.
  std::vector<BucketMerge> to_repeat_;
  size_t in_flight_ = 0;
  absl::AnyInvocable<void()> on_idle_;
  Transaction scratch_;
};

}  // namespace penstock
