#include "service/store/layers/refusal_cache.h"

#include <algorithm>

namespace penstock {

void RefusalCache::Apply(Transaction& transaction, Done done) {
  if (Refuse(transaction)) return std::move(done)();
  Call& call = calls_.Take() = {.transaction = &transaction, .done = std::move(done)};
  next_.Apply(transaction, [this, &call] {
    if (call.transaction->status.ok()) Learn(*call.transaction);
    Done finish = std::move(call.done);
    calls_.GiveBack(call);
    std::move(finish)();
  });
}

void RefusalCache::Learn(const Transaction& transaction) {
  if (transaction.admitted && entries_.empty()) return;
  for (size_t i = 0; i < transaction.charges.size(); ++i) {
    const Charge& charge = transaction.charges[i];
    const Outcome& outcome = transaction.outcomes[i];
    // A grant may be settled anywhere at any moment, so only the store can refuse one.
    const bool has_follower =
        i + 1 < transaction.charges.size() && transaction.charges[i + 1].vote == Vote::kFollows;
    if (outcome.fits || charge.vote != Vote::kVeto || IsSlot(charge.limit) || has_follower) {
      entries_.erase(charge.bucket);
    } else if (entries_.size() < kMaxEntries) {
      const Micros now = fleet_.clock().Now().steady;
      entries_[charge.bucket] = {.cost = charge.cost,
                                 .recheck_at = now + kRecheckAfter,
                                 .forget_at = now + std::min(outcome.blocked_until, kForgetAfter)};
    }
  }
}

bool RefusalCache::Refuse(Transaction& transaction) {
  if (entries_.empty()) return false;
  bool ordinary = true;
  for (const Charge& charge : transaction.charges) {
    if (AsksForRoom(charge.action)) continue;
    entries_.erase(charge.bucket);
    ordinary = false;
  }
  if (!ordinary) return false;
  for (size_t i = 0; i < transaction.charges.size(); ++i) {
    if (!StillRefuses(transaction.charges[i])) continue;
    fleet_.estimates().SettleAsRefused(transaction);
    // The bucket may have recovered since the look.
    if (transaction.outcomes[i].fits) transaction.outcomes[i] = look_.outcomes[0];
    for (size_t each = 0; each < transaction.charges.size(); ++each) {
      const Charge& charge = transaction.charges[each];
      if (transaction.outcomes[each].taken && !charge.local) unsent_.AddTaken(charge);
    }
    ++refused_;
    return true;
  }
  return false;
}

bool RefusalCache::StillRefuses(const Charge& charge) {
  const auto found = entries_.find(charge.bucket);
  if (found == entries_.end() || charge.vote != Vote::kVeto) return false;
  Entry& entry = found->second;
  const Micros now = fleet_.clock().Now().steady;
  if (charge.cost < entry.cost || now >= entry.forget_at) return false;
  if (now >= entry.recheck_at) {
    entry.recheck_at = kNever;
    return false;
  }
  // The limit may have changed, or another thread have heard of a reset.
  look_.charges.assign(1, charge);
  look_.charges[0].action = Action::kLook;
  look_.charges[0].group_size = 1;
  fleet_.estimates().Settle(look_);
  // A charge that would still change the bucket belongs in the store.
  return !look_.admitted &&
         (charge.action != Action::kTakeUnlessInDebt || look_.outcomes[0].remaining < 0);
}

void RefusalCache::Sweep() {
  const Micros now = fleet_.clock().Now().steady;
  absl::erase_if(entries_, [now](const auto& entry) { return entry.second.forget_at <= now; });
}

}  // namespace penstock
