#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "service/store/fleet/fleet.h"
#include "service/store/fleet/on_store_failure.h"
#include "service/store/layers/lane_health.h"
#include "service/store/layers/unsent_use.h"

namespace penstock {

// The layer that answers when the shared store does not, or not within the fleet's timeout. A late
// reply still counts: the store is told where its verdict differed from the one that was given.
//
// It takes shared charges of one lane. A reset needs the store, and is otherwise UNAVAILABLE.
class Fallback final : public Store {
 public:
  struct Callbacks {
    // A call has started to wait, and none was waiting.
    absl::AnyInvocable<void()> on_waiting = [] {};
    // A call has been answered without the store.
    absl::AnyInvocable<void()> on_decided_alone = [] {};
  };

  // The references must outlive it.
  Fallback(UnsentUse& next, const RemoteStore& store, Fleet& fleet, LaneHealth& lanes,
           OnStoreFailure on_failure, Callbacks callbacks);

  void Apply(Transaction& transaction, Done done) override;

  // Returns when the oldest waiting call is overdue, on the clock of `lanes`, if any call waits.
  std::optional<Micros> next_deadline() const;

  // Answers the calls that are overdue.
  void AnswerOverdue();

  // Returns and clears the counts of `decided_alone` and `errors`.
  FleetHealth::Counts TakeCounts() { return std::exchange(counts_, {}); }

 private:
  struct Call {
    // Null once the call has been answered.
    Transaction* asked = nullptr;
    Done done;
    // The store works on a copy, because its reply may come after the answer.
    Transaction sent;
    size_t lane = 0;
    Micros deadline{};
    // Of the answer that was given without the store. Empty if that was an error.
    std::vector<Outcome> answered;
  };
  using Calls = std::list<Call>;

  bool PrefersEstimates(const Transaction& transaction, size_t lane);
  void OnReply(Calls::iterator call);
  void Reconcile(const Call& call);
  // `tell_store` is false if the store may have run the transaction.
  void DecideAlone(Transaction& transaction, bool tell_store);
  // Sees to it that the store hears of the settlement that begins at the charge `first`.
  void AddSettlement(const Transaction& transaction, size_t first);
  void Refuse(Transaction& transaction);

  UnsentUse& next_;
  const RemoteStore& store_;
  Fleet& fleet_;
  LaneHealth& lanes_;
  const OnStoreFailure on_failure_;
  Callbacks callbacks_;

  // Each call is in one of these. `waiting_` is in order of deadline.
  Calls spare_;
  Calls waiting_;
  Calls overdue_;
  FleetHealth::Counts counts_;
};

}  // namespace penstock
