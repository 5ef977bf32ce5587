#include "service/store/redis/arrears.h"

#include <algorithm>
#include <memory>
#include <numeric>

namespace penstock {
namespace {

constexpr size_t kDebtsPerPayment = 512;

bool IsTake(const Charge& charge) { return MayTake(charge.action); }

}  // namespace

void Arrears::Record(const Transaction& transaction, bool admitted) {
  for (size_t i = 0; i < transaction.charges.size(); ++i) {
    Charge charge = transaction.charges[i];
    const Outcome& outcome = transaction.outcomes[i];
    if (charge.local) continue;
    if (charge.action == Action::kRelease || charge.action == Action::kRenew) {
      Add({charge, 1, transaction.decided_at + charge.limit.period}, transaction.decided_at);
      continue;
    }
    // A slot taken here might be released before the store hears of it, and then stay held.
    if (!IsTake(charge) || charge.cost == 0 || IsSlot(charge.limit)) {
      continue;
    }
    if (charge.action == Action::kTakeIfAdmitted) {
      if (!admitted) continue;
      charge.action = Action::kTakeIfItFits;
    }
    if (!outcome.taken) continue;
    charge.max_delay = kNever;
    const bool had_no_room =
        charge.vote != Vote::kNone && outcome.remaining + charge.cost <= 0 && !outcome.fits;
    Debt* debt =
        Add({charge, charge.cost, transaction.decided_at + outcome.reset_after, had_no_room},
            transaction.decided_at);
    if (debt == nullptr) continue;
    const int64_t used = FullBalance(charge.limit) - outcome.remaining;
    debt->units = std::max(std::min(debt->units, used), charge.cost);
  }
}

Arrears::Debt* Arrears::Add(const Debt& debt, Micros wall_now) {
  const Key key = {debt.charge.bucket, IsTake(debt.charge) ? 0 : debt.charge.lease + 1};
  const auto found = debts_.find(key);
  if (found == debts_.end()) {
    return HasRoom(1) ? &debts_.emplace(key, debt).first->second : nullptr;
  }
  Debt& sum = found->second;
  const Debt earlier = std::exchange(sum, debt);
  if (IsTake(debt.charge) && earlier.void_from > wall_now) {
    sum.charge.cost = std::gcd(earlier.charge.cost, debt.charge.cost);
    sum.void_if_room &= earlier.void_if_room;
    sum.units = std::min(earlier.units + debt.units, kMaxUsed);
  }
  return &sum;
}

void Arrears::Pay(const Digest& bucket) {
  if (const auto entry = debts_.extract(Key{bucket, 0})) Send(entry.mapped());
}

void Arrears::PaySome(Micros wall_now) {
  size_t sent = 0;
  absl::erase_if(debts_, [&](const auto& entry) {
    const Debt& debt = entry.second;
    if (debt.void_from <= wall_now) return true;
    if (sent == kDebtsPerPayment ||
        !courier_.IsOpen(courier_.router().keyspace().LaneOf(debt.charge.bucket))) {
      return false;
    }
    ++sent;
    Send(debt);
    return true;
  });
}

void Arrears::Post(const Charge& charge, Micros void_from) {
  const Debt debt = {charge, charge.cost, void_from};
  if (courier_.IsOpen(courier_.router().keyspace().LaneOf(charge.bucket))) return Send(debt);
  Add(debt, Micros::zero());
}

// Of n equal charges, as many as fit are taken. So are they by a half, a quarter and so on of the
// sum, which is far fewer charges. Only the last may run into debt.
std::vector<Charge> Arrears::ChargesOf(const Debt& debt) {
  std::vector<Charge> charges;
  Charge piece = debt.charge;
  if (debt.void_if_room) {
    charges.push_back({.bucket = piece.bucket, .limit = piece.limit, .action = Action::kLook});
  }
  if (piece.action == Action::kTakeAlways) {
    piece.cost = std::min(debt.units, kMaxCost);
    charges.push_back(piece);
    return charges;
  }
  if (IsTake(piece)) {
    const int64_t step = debt.charge.cost;
    piece.action = Action::kTakeIfItFits;
    for (int64_t left = (debt.units / step) - 1; left > 0; left /= 2) {
      piece.cost = std::min((left - (left / 2)) * step, kMaxCost);
      charges.push_back(piece);
    }
  }
  charges.push_back(debt.charge);
  return charges;
}

void Arrears::Send(const Debt& debt) {
  auto transaction = std::make_unique<Transaction>(Transaction{.charges = ChargesOf(debt)});
  Transaction* sent = transaction.get();
  courier_.Send(courier_.router().keyspace().LaneOf(debt.charge.bucket),
                {sent, debt.void_from, debt.void_if_room,
                 [this, debt, kept = std::move(transaction)](SendResult result) {
                   if (result == SendResult::kNotRun) Add(debt, Micros::zero());
                 }});
}

}  // namespace penstock
