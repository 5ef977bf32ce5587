#include "service/store/layers/store_repair.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "service/algorithms/bucket_name.h"
#include "service/store/fleet/record_id.h"

namespace penstock {
namespace {

constexpr size_t kCountsKept = 6;
// On a cluster, so many further lanes are checked each time. They are spread over all its nodes.
constexpr size_t kLanesPerCheckIn = 4;
constexpr size_t kBucketsPerRound = 256;
// About a millisecond, during which this thread's calls wait.
constexpr size_t kVisitsPerRound = 50'000;

}  // namespace

StoreRepair::StoreRepair(RemoteStore& store, UnsentUse& unsent, Fleet& fleet, LaneHealth& lanes)
    : store_(store), unsent_(unsent), fleet_(fleet), lanes_(lanes) {
  answered_beats_[0] = fleet.answered_beat();
  unsent.OnIdle([this] { Scan(); });
}

void StoreRepair::Tick() {
  if (lanes_.Now() >= next_check_in_) {
    CheckIn(0);
    const size_t stride = store_.lane_count() / kLanesPerCheckIn;
    for (size_t i = 0; stride > 0 && i < kLanesPerCheckIn; ++i)
      CheckIn((next_lane_ % stride) + (i * stride));
    ++next_lane_;
    // The first check-in after an outage should not wait.
    if (store_.IsUp(0) || stride > 0) next_check_in_ = lanes_.Now() + kCheckInEvery;
  }
  Scan();
}

void StoreRepair::CheckIn(size_t lane) {
  // Between calls, only an unanswered check-in shows that a connected store is frozen.
  if (checking_in_[lane]) {
    lanes_.OnDown(lane);
    fleet_.away_at = fleet_.clock().Now().steady;
  }
  if (checking_in_[lane] || !store_.IsUp(lane)) return;
  checking_in_[lane] = true;
  const int64_t beat = fleet_.NextBeat();
  store_.CheckIn(lane, fleet_.instance(), beat,
                 [this, lane, beat](std::optional<CheckInReply> reply) {
                   checking_in_[lane] = false;
                   if (reply) OnCheckedIn(lane, beat, *reply);
                 });
}

void StoreRepair::OnCheckedIn(size_t lane, int64_t beat, const CheckInReply& reply) {
  if (reply.previous_beat < std::exchange(answered_beats_[lane], beat)) {
    // The other lanes of that node need not tell the same again.
    answered_beats_.fill(0);
    answered_beats_[lane] = beat;
    if (!std::exchange(store_lost_data_, true)) {
      LOG(WARNING) << "The shared store has lost data; this instance restores what it last saw";
      fleet_.health().Add({.repairs = 1});
    }
  }
  if (lane == 0) {
    fleet_.OnCheckedIn(beat, reply.previous_beat);
    // It may have been loaded, or raised by another reply.
    if (counts_.empty() || fleet_.shares().instances() > std::ranges::max(counts_)) {
      counts_.push_back(fleet_.shares().instances());
    }
    counts_.push_back(reply.instances);
    while (counts_.size() > kCountsKept) counts_.pop_front();
    fleet_.shares().set_instances(std::ranges::max(counts_));
  }
  Scan();
}

void StoreRepair::Scan() {
  if (in_flight_ > 0 || unsent_.in_flight() >= kBucketsPerRound) return;
  if (!lanes_.IsAnyOpen()) return;
  if (!scanning_) {
    unlisted_use_ = fleet_.unlisted_use;
    if (!store_lost_data_ && unlisted_use_ == 0) return;
    scanning_ = true;
    restoring_ = std::exchange(store_lost_data_, false);
    incomplete_ = false;
    next_shard_ = 0;
  }

  const size_t shard_count = fleet_.memory().shard_count();
  for (size_t visited = 0; visited < kVisitsPerRound && listed_.size() < kBucketsPerRound &&
                           next_shard_ < shard_count;) {
    visited += ListShard(next_shard_++);
  }
  for (size_t sent = 0; sent < kBucketsPerRound && !listed_.empty(); ++sent) {
    const Digest id = listed_.back();
    listed_.pop_back();
    if (!store_.IsUp(store_.LaneOf(id))) {
      incomplete_ = true;
      continue;
    }
    if (unlisted_use_ != 0) unsent_.Send(id);
    if (restoring_) Restore(id);
  }
  if (!listed_.empty() || next_shard_ < shard_count) return;
  if (in_flight_ > 0 || unsent_.in_flight() > 0 || unsent_.has_repeats()) return;

  scanning_ = false;
  if (incomplete_) {
    store_lost_data_ |= restoring_;
  } else if (fleet_.unlisted_use.compare_exchange_strong(unlisted_use_, 0)) {
    fleet_.joined_at = Micros::zero();
  }
}

size_t StoreRepair::ListShard(size_t shard) {
  size_t visited = 0;
  const bool is_joining = fleet_.joined_at.load() != Micros::zero();
  const size_t first = listed_.size();
  fleet_.memory().ForEach(shard, [&](const Digest& id, const Bucket& /*bucket*/, Priority) {
    ++visited;
    const Record record = RecordOf(id);
    const bool is_wanted = record == Record::kUnsent
                               ? unlisted_use_ != 0
                               : (record == Record::kCopy && is_joining) ||
                                     (record != Record::kEstimate && restoring_);
    if (is_wanted && RuleTagOf(id) < kSandboxTag) listed_.push_back(RecordId(id, record));
  });
  const auto added =
      std::ranges::subrange(listed_.begin() + static_cast<ptrdiff_t>(first), listed_.end());
  std::ranges::sort(added);
  listed_.erase(std::ranges::unique(added).begin(), listed_.end());
  return visited;
}

void StoreRepair::Restore(const Digest& id) {
  std::optional<BucketMerge> restore = fleet_.copies().RestoreOf(id);
  if (!restore) return;
  ++in_flight_;
  store_.Merge(*std::move(restore), [this](const absl::Status& status, BucketMerge&& /*merge*/) {
    incomplete_ |= !status.ok();
    if (--in_flight_ == 0 && status.ok()) Scan();
  });
}

}  // namespace penstock
