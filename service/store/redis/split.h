#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "service/store/redis/router.h"
#include "service/store/store.h"

namespace penstock {

// A transaction cut into parts that can each be settled atomically: its local charges, and its
// shared ones together or bucket by bucket. Reusing one keeps its memory.
class Split {
 public:
  struct Part {
    Transaction transaction;
    // For each charge, its index in the whole.
    std::vector<size_t> origins;
    // Of a shared part.
    SendResult result = SendResult::kNotRun;

    bool local() const { return transaction.charges.front().local; }
  };

  // Any local part comes first. No part votes on quotas, which only the whole can count.
  void Cut(const Transaction& whole, bool by_bucket);

  // Gives `whole` the status, the outcomes and the verdict of its parts.
  void Join(Transaction& whole) const;

  std::span<Part> parts() { return std::span(parts_).first(size_); }

 private:
  Part& PartFor(const Charge& charge, bool by_bucket);

  std::vector<Part> parts_;
  size_t size_ = 0;
};

// The wall time from which giving back a settled charge would credit use that came after it.
Micros LastMomentToUndo(const Charge& charge, const Outcome& outcome, Micros decided_at);

}  // namespace penstock
