#include "service/store/layers/splitter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/algorithms/bucket_name.h"
#include "service/algorithms/settle.h"
#include "service/store/fleet/batch.h"

namespace penstock {

// While a cluster moves a slot, it serves only a script whose keys are all on one side. So even the
// buckets of one lane go apart.
bool Splitter::GoTogether(const Charge& a, const Charge& b) const {
  if (a.local || b.local) return a.local == b.local;
  return lanes_.lane_count() == 1 || AreInOneGroup(a.bucket, b.bucket);
}

void Splitter::Apply(Transaction& transaction, Done done) {
  const std::vector<Charge>& charges = transaction.charges;
  if (std::ranges::all_of(charges, &Charge::local))
    return local_.Apply(transaction, std::move(done));
  if (charges.size() > Batch::kMaxCharges) {
    transaction.status = absl::ResourceExhaustedError(
        absl::StrCat("a call may meet at most ", Batch::kMaxCharges, " limits"));
    return std::move(done)();
  }
  if (std::ranges::all_of(charges, [&](const Charge& each) {
        return each.vote == Vote::kFollows || GoTogether(charges[0], each);
      })) {
    return shared_.Apply(transaction, std::move(done));
  }

  Call& call = calls_.Take();
  call.whole = &transaction;
  call.done = std::move(done);
  Cut(call);
  // One more than the parts, so that none can end the call inside the loop.
  call.awaited = call.parts.size() + 1;
  for (Part* part : call.parts) {
    if (!part->local() && call.parts[0]->local() && !call.parts[0]->transaction.admitted) {
      for (Charge& charge : part->transaction.charges) {
        if (charge.action == Action::kTakeIfAdmitted) charge.action = Action::kLook;
      }
    }
    (part->local() ? local_ : shared_).Apply(part->transaction, [this, &call] {
      OnPartDone(call);
    });
  }
  OnPartDone(call);
}

void Splitter::Cut(Call& call) {
  const std::vector<Charge>& charges = call.whole->charges;
  for (const bool local : {true, false}) {
    for (size_t i = 0, leader = 0; i < charges.size(); ++i) {
      if (charges[i].vote != Vote::kFollows) leader = i;
      if (charges[i].local != local) continue;
      auto part = std::ranges::find_if(call.parts, [&](const Part* each) {
        return GoTogether(each->transaction.charges.front(), charges[leader]);
      });
      if (part == call.parts.end()) {
        part = call.parts.insert(part, &parts_.Take());
        (*part)->transaction.charges.clear();
        (*part)->origins.clear();
      }
      (*part)->origins.push_back(i);
      Charge& charge = (*part)->transaction.charges.emplace_back(charges[i]);
      charge.may_be_refused_later = true;
      // Only the whole can count the quotas.
      if (charge.vote == Vote::kQuota) charge.vote = Vote::kNone;
    }
  }
}

void Splitter::OnPartDone(Call& call) {
  if (--call.awaited > 0) return;
  Transaction& whole = *call.whole;
  whole.status = absl::OkStatus();
  whole.outcomes.resize(whole.charges.size());
  for (const Part* part : call.parts) {
    whole.status.Update(part->transaction.status);
    if (!part->transaction.status.ok()) continue;
    whole.decided_at = part->transaction.decided_at;
    for (size_t i = 0; i < part->origins.size(); ++i) {
      whole.outcomes[part->origins[i]] = part->transaction.outcomes[i];
    }
  }
  whole.admitted = whole.status.ok() && IsAdmitted(whole.charges, whole.outcomes);
  for (Outcome& outcome : whole.outcomes) {
    if (whole.admitted) outcome.blocked_from = outcome.blocked_until = Micros::zero();
  }
  for (Part* part : call.parts) {
    if (!whole.admitted && part->transaction.status.ok()) GiveBack(*part, whole);
    parts_.GiveBack(*part);
  }
  call.parts.clear();
  Done done = std::move(call.done);
  calls_.GiveBack(call);
  std::move(done)();
}

void Splitter::GiveBack(const Part& part, Transaction& whole) {
  Part& refund = parts_.Take();
  refund.transaction.charges.clear();
  for (size_t i = 0; i < part.origins.size(); ++i) {
    Charge charge = part.transaction.charges[i];
    Outcome& outcome = whole.outcomes[part.origins[i]];
    if (charge.action != Action::kTakeIfAdmitted || !outcome.taken) continue;
    outcome.taken = false;
    outcome.delay = Micros::zero();
    outcome.remaining = std::min(outcome.remaining + (IsSlot(charge.limit) ? 1 : charge.cost),
                                 FullBalance(charge.limit));
    charge.action = Action::kRefund;
    charge.at = part.transaction.decided_at;
    refund.transaction.charges.push_back(charge);
  }
  if (refund.transaction.charges.empty()) return parts_.GiveBack(refund);
  (part.local() ? local_ : shared_).Apply(refund.transaction, [this, &refund] {
    parts_.GiveBack(refund);
  });
}

}  // namespace penstock
