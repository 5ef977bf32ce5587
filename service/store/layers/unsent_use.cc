#include "service/store/layers/unsent_use.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "service/algorithms/merge.h"
#include "service/algorithms/term.h"
#include "service/store/fleet/record_id.h"

namespace penstock {
namespace {

constexpr size_t kBucketsPerRound = 256;

Charge OnUnsent(Charge charge, Action action) {
  charge.bucket = RecordId(charge.bucket, Record::kUnsent);
  charge.action = action;
  charge.vote = Vote::kNone;
  charge.group_size = 1;
  return charge;
}

// The store adds use only to a window with the same end. After a change of schedule, that is the
// end which the estimate has, and not the one that the limit would give.
void OpenWindowOfEstimate(MemoryStore& memory, const Digest& id) {
  Bucket window;
  memory.Update(RecordId(id, Record::kEstimate), [&](Bucket& estimate, Priority&, Instant now) {
    if (!IsFresh(estimate, now)) window = estimate;
    return false;
  });
  if (window.full_at == Micros::zero()) return;
  window.amount = 0;
  if (!window.marks.empty()) window.marks.back().value = 0;
  memory.Update(RecordId(id, Record::kUnsent), [&](Bucket& unsent, Priority&, Instant now) {
    if (!IsFresh(unsent, now)) return false;
    unsent = std::move(window);
    return true;
  });
}

}  // namespace

void UnsentUse::Apply(Transaction& transaction, Done done) {
  if (transaction.charges.empty()) return fleet_.memory().Apply(transaction, std::move(done));
  if (!listed_.empty() || fleet_.unlisted_use != 0) {
    for (const Charge& charge : transaction.charges) {
      if (listed_.erase(charge.bucket) > 0 || fleet_.unlisted_use != 0) Send(charge.bucket);
    }
  }
  store_.Apply(transaction, std::move(done));
}

void UnsentUse::AddTaken(const Charge& charge) {
  if (TakesSchedule(charge.limit)) OpenWindowOfEstimate(fleet_.memory(), charge.bucket);
  scratch_.charges = {OnUnsent(charge, Action::kTakeAlways)};
  fleet_.memory().Apply(scratch_, [] {});
  if (listed_.size() < kMaxListed) {
    listed_.insert(charge.bucket);
  } else if (!listed_.contains(charge.bucket)) {
    ++fleet_.unlisted_use;
  }
}

int64_t UnsentUse::AddGivenBack(const Charge& charge) {
  scratch_.charges = {OnUnsent(charge, Action::kLook), OnUnsent(charge, charge.action)};
  // Only with this does a leaky bucket show all of its use.
  for (Charge& each : scratch_.charges) each.limit.runs_into_debt = true;
  fleet_.memory().Apply(scratch_, [] {});
  const int64_t cancelled = charge.action == Action::kRenew
                                ? int64_t{scratch_.outcomes[1].fits}
                                : scratch_.outcomes[1].remaining - scratch_.outcomes[0].remaining;
  UnsentCharge rest = {.charge = charge, .made_at = scratch_.decided_at};
  rest.charge.cost = (IsSlot(charge.limit) ? 1 : charge.cost) - cancelled;
  if (rest.charge.cost > 0) fleet_.QueueCharge(rest);
  return cancelled;
}

std::vector<Charge> UnsentUse::AddSettlement(std::span<const Charge> settlement) {
  std::optional<Term> hold;
  const Instant now = fleet_.clock().Now();
  fleet_.memory().Update(RecordId(settlement.front().bucket, Record::kUnsent),
                         [&hold](Bucket& unsent, Priority&, Instant at) {
                           if (IsFresh(unsent, at)) return false;
                           hold = TermOf(unsent);
                           unsent.full_at = Micros::zero();
                           return true;
                         });
  std::vector<Charge> followers(settlement.begin() + 1, settlement.end());
  if (!hold) {
    fleet_.QueueCharge(
        {.charge = settlement.front(), .made_at = now.wall, .followers = std::move(followers)});
    return {};
  }
  listed_.erase(settlement.front().bucket);
  for (Charge& charge : followers) charge = DifferenceOf(charge, *hold, now);
  std::erase_if(followers, [](const Charge& charge) { return charge.cost == 0; });
  for (Charge& charge : followers) {
    if (charge.action == Action::kRefund) {
      charge.cost = AddGivenBack(charge);
    } else {
      AddTaken(charge);
    }
  }
  return followers;
}

void UnsentUse::SendSoon(const Charge& charge) {
  SendCharge({.charge = charge, .made_at = fleet_.clock().Now().wall});
}

void UnsentUse::SendSome() {
  if (in_flight_ > 0) return;
  const auto is_open = [this](const Digest& id) { return lanes_.IsOpen(store_.LaneOf(id)); };
  for (BucketMerge& merge : std::exchange(to_repeat_, {})) {
    if (is_open(merge.id)) {
      SendMerge(std::move(merge));
    } else {
      to_repeat_.push_back(std::move(merge));
    }
  }
  if (!lanes_.IsAnyOpen()) return;

  for (auto id = listed_.begin(); id != listed_.end() && in_flight_ < kBucketsPerRound;) {
    if (!is_open(*id)) {
      ++id;
      continue;
    }
    // The other instances may have as much left to send.
    if (listed_.size() > kBucketsPerRound && lanes_.IsInGrace(store_.LaneOf(*id))) {
      lanes_.OnSlow(store_.LaneOf(*id));
    }
    Send(*id);
    listed_.erase(id++);
  }

  // These wait until the use that they give back has reached the store, from whichever instance.
  const Micros now = fleet_.clock().Now().wall;
  const auto is_due = [&](const UnsentCharge& unsent) {
    const size_t lane = store_.LaneOf(unsent.charge.bucket);
    return lanes_.IsOpen(lane) && !lanes_.IsJustBack(lane) &&
           (!lanes_.IsInGrace(lane) || now - unsent.made_at >= LaneHealth::kGraceAfterDelay);
  };
  for (const UnsentCharge& unsent : fleet_.TakeCharges(kBucketsPerRound, is_due)) {
    SendCharge(unsent);
  }
}

void UnsentUse::Send(const Digest& id) {
  const bool is_joining = SendUseFromBeforeJoining(id);
  BucketMerge merge = {.id = id, .sender = fleet_.instance()};
  fleet_.memory().Update(RecordId(id, Record::kUnsent),
                         [&](Bucket& unsent, Priority&, Instant now) {
                           if (IsFresh(unsent, now)) return false;
                           merge.bucket = unsent;
                           unsent.full_at = Micros::zero();
                           return true;
                         });
  if (merge.bucket.full_at == Micros::zero()) return;

  const Instant started = fleet_.started_at();
  // The last run may have sent what it had saved, under a serial later than the last of that use.
  merge.may_be_repeat = merge.bucket.written_at < started.steady;
  merge.serial = merge.may_be_repeat
                     ? (merge.bucket.written_at + started.wall - started.steady).count()
                     : fleet_.NextSerial();
  // If the store has come back empty, the use is added to what it had.
  if (std::optional<BucketMerge> restore = fleet_.copies().RestoreOf(id); restore && !is_joining) {
    merge.lowering = restore->lowering;
    store_.Merge(*std::move(restore), nullptr);
  }
  SendMerge(std::move(merge));
}

// What an instance has counted alone is no copy, so it is added. The store does that only once.
bool UnsentUse::SendUseFromBeforeJoining(const Digest& id) {
  const Micros joined_at = fleet_.joined_at;
  if (joined_at == Micros::zero()) return false;
  BucketMerge merge = {.id = id, .sender = ~fleet_.instance(), .serial = 1, .may_be_repeat = true};
  fleet_.memory().Update(id, [&](Bucket& own, Priority&, Instant now) {
    if (!IsFresh(own, now) && own.written_at + now.wall - now.steady < joined_at)
      merge.bucket = own;
    return false;
  });
  if (merge.bucket.full_at == Micros::zero()) return false;
  SendMerge(std::move(merge));
  return true;
}

void UnsentUse::SendMerge(BucketMerge merge) {
  ++in_flight_;
  store_.Merge(std::move(merge),
               [this, sent_at = lanes_.Now()](const absl::Status& status, BucketMerge&& sent) {
                 if (lanes_.Now() - sent_at > fleet_.timeout())
                   lanes_.OnSlow(store_.LaneOf(sent.id));
                 if (absl::IsUnavailable(status) && !sent.may_be_repeat) {
                   PutBack(sent);
                 } else if (!status.ok()) {
                   sent.may_be_repeat = true;
                   to_repeat_.push_back(std::move(sent));
                 }
                 OnSent(status);
               });
}

// In memory it is saved, and joins what comes later.
void UnsentUse::PutBack(const BucketMerge& merge) {
  fleet_.memory().Update(RecordId(merge.id, Record::kUnsent),
                         [&](Bucket& unsent, Priority& priority, Instant now) {
                           AddUse(merge.bucket, unsent, now);
                           priority.worth = Priority::kSpent;
                           return true;
                         });
  listed_.insert(merge.id);
}

void UnsentUse::SendCharge(const UnsentCharge& unsent) {
  if (!store_.IsUp(store_.LaneOf(unsent.charge.bucket))) return fleet_.QueueCharge(unsent);
  auto transaction = std::make_unique<Transaction>(Transaction{.charges = {unsent.charge}});
  transaction->charges.insert(transaction->charges.end(), unsent.followers.begin(),
                              unsent.followers.end());
  Charge& charge = transaction->charges.front();
  charge.group_size = 1;
  // A refund that names no time is for use that was counted when it was made.
  if (charge.at == Micros::zero() && charge.limit.algorithm == Algorithm::kFixedWindow) {
    charge.at = unsent.made_at;
  } else if (charge.action == Action::kRefund && charge.at == Micros::zero() &&
             fleet_.clock().Now().wall - unsent.made_at > charge.limit.period) {
    return;
  }
  ++in_flight_;
  Transaction& sent = *transaction;
  Apply(sent, [this, unsent, kept = std::move(transaction)] {
    // A settlement that may have run can be made again.
    if (absl::IsUnavailable(kept->status) ||
        (!kept->status.ok() && LeadsSettlement(unsent.charge))) {
      fleet_.QueueCharge(unsent);
    }
    OnSent(kept->status);
  });
}

void UnsentUse::OnSent(const absl::Status& status) {
  if (--in_flight_ > 0 || !status.ok()) return;
  // A backlog goes out as fast as the store takes it. The rest waits, and so is summed.
  if (listed_.size() > kBucketsPerRound) SendSome();
  if (on_idle_) on_idle_();
}

}  // namespace penstock
