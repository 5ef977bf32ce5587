#pragma once

#include <cstddef>
#include <vector>

#include "service/store/fleet/remote_store.h"
#include "service/store/layers/pool.h"
#include "service/store/store.h"

namespace penstock {

// The layer that cuts a transaction into parts which can each be settled atomically: its local
// charges, and its shared ones, together or, on several lanes, group by group. If one part refuses,
// the others give back what they took. In between, another call may find less room than there is,
// but never more.
class Splitter final : public Store {
 public:
  // `local` finishes before it returns. `lanes` is only asked how many there are.
  Splitter(Store& local, Store& shared, const RemoteStore& lanes)
      : local_(local), shared_(shared), lanes_(lanes) {}

  void Apply(Transaction& transaction, Done done) override;

 private:
  struct Part {
    Transaction transaction;
    // For each charge, its index in the whole.
    std::vector<size_t> origins;

    bool local() const { return transaction.charges.front().local; }
  };
  struct Call {
    Transaction* whole = nullptr;
    Done done;
    // Any local one comes first.
    std::vector<Part*> parts;
    size_t awaited = 0;
  };

  bool GoTogether(const Charge& a, const Charge& b) const;
  void Cut(Call& call);
  void OnPartDone(Call& call);
  void GiveBack(const Part& part, Transaction& whole);

  Store& local_;
  Store& shared_;
  const RemoteStore& lanes_;
  Pool<Call> calls_;
  Pool<Part> parts_;
};

}  // namespace penstock
