#include "service/store/redis/courier.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "service/store/redis/scripts.h"

namespace penstock {
namespace {

// An alarm that rings later than this shows that this process, and maybe the machine, stood still.
constexpr Micros kStall = std::chrono::milliseconds(1);

auto Now() { return std::chrono::steady_clock::now(); }

}  // namespace

Courier::Courier(EventLoop& loop, RedisConfig config, MemoryStore& mirror, const Clock& clock,
                 const Clock* test_clock)
    : mirror_(mirror),
      clock_(clock),
      test_clock_(test_clock),
      router_(loop, std::move(config), embedded::kSettleLua),
      end_of_turn_(loop, [this] { Depart(); }),
      alarm_(loop, [this] { OnAlarm(); }),
      lanes_(Keyspace::kMaxLanes) {}

bool Courier::IsOpen(size_t lane) const {
  return lanes_[lane].overdue == 0 && errand_count_ < kMaxErrands && router_.IsUp(lane);
}

void Courier::Send(size_t lane, Errand errand) {
  Trip*& trip = lanes_[lane].filling;
  if (trip == nullptr || trip->batch.full()) trip = &NewTrip(lane);
  trip->batch.Add(std::move(errand));
  ++errand_count_;
}

Courier::Trip& Courier::NewTrip(size_t lane) {
  if (spare_.empty()) {
    const auto trip = spare_.emplace(spare_.end());
    trip->call.on_end = [this, trip](SendResult result, const redisReply* reply) {
      OnEnd(trip, result, reply);
    };
  }
  if (boarding_.empty()) end_of_turn_.StartAtEndOfTurn();
  boarding_.splice(boarding_.end(), spare_, spare_.begin());
  boarding_.back().call.lane = lane;
  return boarding_.back();
}

void Courier::Depart() {
  while (!boarding_.empty()) {
    const auto trip = boarding_.begin();
    awaited_.splice(awaited_.end(), boarding_, trip);
    const size_t lane = trip->call.lane;
    if (lanes_[lane].filling == &*trip) lanes_[lane].filling = nullptr;
    if (!router_.IsUp(lane)) {
      OnEnd(trip, SendResult::kNotRun, nullptr);
      continue;
    }
    trip->batch.Encode(router_.keyspace(), lane, clock_.Now(), test_clock_ != nullptr,
                       trip->call.arguments);
    trip->deadline = Now() + router_.config().timeout;
    ++round_trips_;
    router_.Run(trip->call);
  }
  if (!awaited_.empty() && !alarm_.pending()) alarm_.Start(router_.config().timeout);
}

void Courier::OnEnd(Trips::iterator trip, SendResult result, const redisReply* reply) {
  if (trip->overdue) {
    --lanes_[trip->call.lane].overdue;
  } else if (result == SendResult::kDone) {
    End(*trip, trip->batch.Replay(*reply, mirror_, clock_.Now()) ? result : SendResult::kUnknown);
  } else if (result != SendResult::kMigrating) {
    End(*trip, result);
  } else if (trip->batch.bucket_count() > 1) {
    SendApart(*trip);
  } else {
    End(*trip, SendResult::kNotRun);
  }
  trip->batch.Clear();
  spare_.splice(spare_.begin(), std::exchange(trip->overdue, false) ? overdue_ : awaited_, trip);
}

// While a slot moves, its nodes serve only calls whose keys are all on one side.
void Courier::SendApart(Trip& trip) {
  absl::flat_hash_map<Digest, Trip*> by_bucket;
  for (Errand& errand : trip.batch.errands()) {
    Trip*& apart = by_bucket[errand.transaction->charges.front().bucket];
    if (apart == nullptr) apart = &NewTrip(trip.call.lane);
    apart->batch.Add(std::move(errand));
  }
}

void Courier::End(Trip& trip, SendResult result) {
  errand_count_ -= trip.batch.errands().size();
  for (Errand& errand : trip.batch.errands()) std::move(errand.done)(result);
}

void Courier::OnAlarm() {
  const auto is_due = [this] { return !awaited_.empty() && awaited_.front().deadline <= Now(); };
  if (is_due()) router_.Poll();
  if (is_due() && Now() - awaited_.front().deadline > kStall && !extended_) {
    extended_ = true;
    return alarm_.Start(router_.config().timeout / 5);
  }
  extended_ = false;
  while (is_due()) {
    Trip& trip = awaited_.front();
    overdue_.splice(overdue_.end(), awaited_, awaited_.begin());
    trip.overdue = true;
    ++lanes_[trip.call.lane].overdue;
    ++timeouts_;
    End(trip, SendResult::kUnknown);
  }
  if (awaited_.empty()) return;
  alarm_.Start(std::chrono::ceil<Micros>(awaited_.front().deadline - Now()));
}

}  // namespace penstock
