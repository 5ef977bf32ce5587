#include "service/store/redis/refusals.h"

#include <algorithm>

namespace penstock {

void Refusals::Learn(const Transaction& transaction) {
  if (transaction.admitted && entries_.empty()) return;
  for (size_t i = 0; i < transaction.charges.size(); ++i) {
    const Charge& charge = transaction.charges[i];
    const Outcome& outcome = transaction.outcomes[i];
    // A slot may be released anywhere at any moment, so only the store can refuse one.
    if (outcome.fits || charge.vote != Vote::kVeto || IsSlot(charge.limit)) {
      entries_.erase(charge.bucket);
    } else if (entries_.size() < kMaxEntries) {
      const Micros now = clock_.Now().steady;
      entries_[charge.bucket] = {.cost = charge.cost,
                                 .recheck_at = now + kRecheckAfter,
                                 .forget_at = now + std::min(outcome.blocked_until, kForgetAfter)};
    }
  }
}

bool Refusals::Refuse(Transaction& transaction) {
  if (entries_.empty()) return false;
  bool ordinary = true;
  for (const Charge& charge : transaction.charges) {
    if (charge.action <= Action::kLook) continue;
    entries_.erase(charge.bucket);
    ordinary = false;
  }
  if (!ordinary) return false;
  for (size_t i = 0; i < transaction.charges.size(); ++i) {
    if (!StillRefuses(transaction.charges[i])) continue;
    SettleAsRefused(transaction);
    // The bucket may have recovered since the look.
    if (transaction.outcomes[i].fits) transaction.outcomes[i] = look_.outcomes[0];
    return true;
  }
  return false;
}

bool Refusals::StillRefuses(const Charge& charge) {
  const auto found = entries_.find(charge.bucket);
  if (found == entries_.end() || charge.vote != Vote::kVeto) return false;
  Entry& entry = found->second;
  const Micros now = clock_.Now().steady;
  if (charge.cost < entry.cost || now >= entry.forget_at) return false;
  if (now >= entry.recheck_at) {
    entry.recheck_at = kNever;
    return false;
  }
  // The limit may have changed, or another thread have heard of a reset.
  look_.charges.assign(1, charge);
  look_.charges[0].action = Action::kLook;
  memory_.Apply(look_, [] {});
  // A charge that would still change the bucket belongs in the store.
  return !look_.admitted &&
         (charge.action != Action::kTakeUnlessInDebt || look_.outcomes[0].remaining < 0);
}

void Refusals::SettleAsRefused(Transaction& transaction) {
  // A limit of zero, on a bucket that no other thread locks for the same purpose.
  const auto own = reinterpret_cast<uintptr_t>(this);
  transaction.charges.push_back({.bucket = {own, own}, .action = Action::kLook});
  memory_.Apply(transaction, [] {});
  transaction.charges.pop_back();
  transaction.outcomes.pop_back();
}

void Refusals::Sweep() {
  const Micros now = clock_.Now().steady;
  absl::erase_if(entries_, [now](const auto& entry) { return entry.second.forget_at <= now; });
}

}  // namespace penstock
