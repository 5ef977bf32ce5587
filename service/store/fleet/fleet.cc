#include "service/store/fleet/fleet.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/random/random.h"

namespace penstock {

Fleet::Fleet(MemoryStore& memory, const Clock& clock, Micros timeout, SavedFleet saved)
    : joined_at(saved.joined_at),
      memory_(memory),
      clock_(clock),
      timeout_(timeout),
      instance_(saved.instance != 0 ? saved.instance : absl::BitGen()() | 1),
      started_at_(clock.Now()),
      estimates_(memory, shares_),
      copies_(memory, clock, shares_, estimates_, timeout),
      sent_beat_(saved.sent_beat),
      answered_beat_(saved.answered_beat),
      loaded_(std::move(saved.unsent)),
      loaded_beat_(saved.sent_beat) {
  shares_.set_instances(saved.instances);
  if (saved.in_outage) away_at = started_at_.steady;
  if (memory.stats().buckets == 0) return;
  copies_.ExpectLowerings();
  estimates_.ExpectSome();
  unlisted_use = 1;
  if (saved.instance == 0) joined_at = started_at_.wall;
}

SavedFleet Fleet::Save() const {
  const absl::MutexLock lock(mutex_);
  SavedFleet saved = {.instance = instance_,
                      .instances = shares_.instances(),
                      .sent_beat = sent_beat_,
                      .answered_beat = answered_beat_,
                      .joined_at = joined_at,
                      .in_outage = away_at.load() > clock_.Now().steady - std::chrono::seconds(1),
                      .unsent = loaded_};
  saved.unsent.insert(saved.unsent.end(), queued_.begin(), queued_.end());
  return saved;
}

void Fleet::OnReply(Batch& batch, int instances, RemoteStore& store) {
  // An instance that has just started is known from now on, and not only from the next check-in.
  if (instances > shares_.instances()) shares_.set_instances(instances);
  if (const int lost = copies_.OnReply(batch, store); lost > 0) health_.Add({.repairs = lost});
}

int64_t Fleet::NextSerial() {
  const absl::MutexLock lock(mutex_);
  return last_serial_ = std::max(last_serial_ + 1, clock_.Now().wall.count());
}

void Fleet::QueueCharge(const UnsentCharge& unsent) {
  const absl::MutexLock lock(mutex_);
  if (queued_.size() < kMaxUnsentCharges) {
    queued_.push_back(unsent);
  } else {
    health_.Add({.dropped = 1});
  }
}

std::vector<UnsentCharge> Fleet::TakeCharges(size_t most,
                                             absl::FunctionRef<bool(const UnsentCharge&)> is_due) {
  std::vector<UnsentCharge> due;
  const absl::MutexLock lock(mutex_);
  std::erase_if(queued_, [&](const UnsentCharge& unsent) {
    if (due.size() == most || !is_due(unsent)) return false;
    due.push_back(unsent);
    return true;
  });
  return due;
}

bool Fleet::HasQueuedCharges() const {
  const absl::MutexLock lock(mutex_);
  return !queued_.empty() || !loaded_.empty();
}

int64_t Fleet::NextBeat() {
  const absl::MutexLock lock(mutex_);
  return ++sent_beat_;
}

void Fleet::OnCheckedIn(int64_t beat, int64_t previous_beat) {
  const absl::MutexLock lock(mutex_);
  answered_beat_ = beat;
  sent_beat_ = std::max(sent_beat_, previous_beat);
  // If the last run reached the store after it saved these, it may have sent them.
  if (previous_beat <= loaded_beat_)
    queued_.insert(queued_.begin(), loaded_.begin(), loaded_.end());
  loaded_.clear();
}

int64_t Fleet::answered_beat() const {
  const absl::MutexLock lock(mutex_);
  return answered_beat_;
}

}  // namespace penstock
