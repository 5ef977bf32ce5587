#include "service/store/redis/split.h"

#include "service/algorithms/bucket_name.h"
#include "service/algorithms/settle.h"

namespace penstock {

void Split::Cut(const Transaction& whole, bool by_bucket) {
  size_ = 0;
  for (const bool local : {true, false}) {
    for (size_t i = 0; i < whole.charges.size(); ++i) {
      Charge charge = whole.charges[i];
      if (charge.local != local) continue;
      if (charge.vote == Vote::kQuota) charge.vote = Vote::kNone;
      Part& part = PartFor(charge, by_bucket);
      part.transaction.charges.push_back(charge);
      part.origins.push_back(i);
    }
  }
}

Split::Part& Split::PartFor(const Charge& charge, bool by_bucket) {
  for (Part& part : parts()) {
    const Charge& first = part.transaction.charges.front();
    if (first.local != charge.local) continue;
    if (charge.local || !by_bucket || AreInOneGroup(first.bucket, charge.bucket)) return part;
  }
  if (size_ == parts_.size()) parts_.emplace_back();
  Part& part = parts_[size_++];
  part.transaction.charges.clear();
  part.origins.clear();
  return part;
}

void Split::Join(Transaction& whole) const {
  whole.status = absl::OkStatus();
  whole.outcomes.resize(whole.charges.size());
  for (const Part& part : std::span(parts_).first(size_)) {
    whole.status.Update(part.transaction.status);
    if (!part.transaction.status.ok()) continue;
    whole.decided_at = part.transaction.decided_at;
    for (size_t i = 0; i < part.origins.size(); ++i) {
      whole.outcomes[part.origins[i]] = part.transaction.outcomes[i];
    }
  }
  whole.admitted = whole.status.ok() && IsAdmitted(whole.charges, whole.outcomes);
}

Micros LastMomentToUndo(const Charge& charge, const Outcome& outcome, Micros decided_at) {
  const Limit& limit = charge.limit;
  // A refund takes from the newest slot, and a counter is full again a period after that ends.
  return decided_at + outcome.reset_after -
         (limit.algorithm == Algorithm::kSlidingCounter ? limit.period : Micros::zero());
}

}  // namespace penstock
