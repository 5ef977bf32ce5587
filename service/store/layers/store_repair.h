#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "service/store/fleet/fleet.h"
#include "service/store/layers/lane_health.h"
#include "service/store/layers/unsent_use.h"

namespace penstock {

// An instance's background work with the shared store, which one of its threads does. It checks in,
// and so learns how many instances there are and whether the store has lost data. Then it scans
// memory, and sends the copies and any unsent use that no thread has on its list.
class StoreRepair {
 public:
  static constexpr Micros kCheckInEvery = std::chrono::milliseconds(500);

  // All must outlive it.
  StoreRepair(RemoteStore& store, UnsentUse& unsent, Fleet& fleet, LaneHealth& lanes);

  // Call it often.
  void Tick();

 private:
  void CheckIn(size_t lane);
  void OnCheckedIn(size_t lane, int64_t beat, const CheckInReply& reply);
  void Scan();
  // Returns how many buckets it has visited.
  size_t ListShard(size_t shard);
  void Restore(const Digest& id);

  RemoteStore& store_;
  UnsentUse& unsent_;
  Fleet& fleet_;
  LaneHealth& lanes_;

  Micros next_check_in_{};
  size_t next_lane_ = 0;
  // By lane: the last check-in that was answered, and whether one is on its way.
  std::array<int64_t, RemoteStore::kMaxLanes> answered_beats_{};
  std::array<bool, RemoteStore::kMaxLanes> checking_in_{};
  // The latest counts. A store that has just come back does not yet know all instances.
  std::deque<int> counts_;

  bool store_lost_data_ = false;
  bool scanning_ = false;
  // Of the scan in progress: what it is for, whether a lane was away, and how far it has come.
  bool restoring_ = false;
  int64_t unlisted_use_ = 0;
  bool incomplete_ = false;
  size_t next_shard_ = 0;
  std::vector<Digest> listed_;
  size_t in_flight_ = 0;
};

}  // namespace penstock
