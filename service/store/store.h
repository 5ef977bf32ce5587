#pragma once

#include <cstddef>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/algorithms/charge.h"
#include "service/base/time.h"

namespace penstock {

// The charges of one call, and what became of them. Reusing one keeps its
// memory, so that a decision allocates nothing.
struct Transaction {
  std::vector<Charge> charges;

  // Empty except after an upgrade: the ids under which release 1 may have kept the charges' use.
  struct OldId {
    size_t charge = 0;
    Digest id;
  };
  std::vector<OldId> old_ids;

  // The store sets the rest. Unless `status` is OK, nothing else has meaning.
  absl::Status status;
  // One for each charge.
  std::vector<Outcome> outcomes;
  bool admitted = true;
  // The moment of the decision, on the wall clock.
  Micros decided_at{};
};

// Where buckets live.
class Store {
 public:
  using Done = absl::AnyInvocable<void() &&>;

  virtual ~Store() = default;

  // Settles `transaction` atomically, as Settle defines.
  // Calls `done` exactly once on the calling thread: before it returns, or
  // later from that thread's event loop. `transaction` must live until then.
  // One thread's transactions on one bucket are settled in the order given.
  virtual void Apply(Transaction& transaction, Done done) = 0;
};

}  // namespace penstock
