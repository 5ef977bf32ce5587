#include "service/store/redis/batch_sender.h"

#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "service/store/redis/scripts.h"

namespace penstock {

static_assert(Keyspace::kMaxLanes == RemoteStore::kMaxLanes);

BatchSender::BatchSender(EventLoop& loop, RedisConfig config, Fleet& fleet, bool use_own_clock)
    : fleet_(fleet),
      use_own_clock_(use_own_clock),
      router_(loop, std::move(config), embedded::kSettleLua),
      end_of_turn_(loop, [this] { SendAll(); }) {}

void BatchSender::Apply(Transaction& transaction, Done done) {
  RoundTrip& trip = WithRoom(LaneOf(transaction.charges.front().bucket), filling_transactions_,
                             unsent_transactions_);
  trip.batch.Add(transaction);
  trip.transactions_done.push_back(std::move(done));
}

void BatchSender::Merge(BucketMerge merge, MergeDone done) {
  RoundTrip& trip = WithRoom(LaneOf(merge.id), filling_merges_, unsent_merges_);
  trip.batch.Add(std::move(merge));
  trip.merges_done.push_back(std::move(done));
}

void BatchSender::CheckIn(size_t lane, uint64_t instance, int64_t beat, CheckInDone done) {
  const auto call = check_ins_.emplace(check_ins_.end());
  call->lane = lane;
  call->arguments = WriteCheckIn(router_.keyspace(), lane, instance, beat, TestTime());
  call->on_end = [this, call, done = std::move(done)](SendResult, const redisReply* reply) mutable {
    std::move(done)(reply != nullptr ? ReadCheckInReply(*reply) : std::nullopt);
    check_ins_.erase(call);
  };
  router_.Run(*call);
}

BatchSender::RoundTrip& BatchSender::WithRoom(size_t lane, Filling& filling, RoundTrips& unsent) {
  RoundTrip*& trip = filling[lane];
  if (trip == nullptr || trip->batch.full()) trip = &NewRoundTrip(lane, unsent);
  return *trip;
}

BatchSender::RoundTrip& BatchSender::NewRoundTrip(size_t lane, RoundTrips& unsent) {
  if (spare_.empty()) {
    const auto trip = spare_.emplace(spare_.end());
    trip->call.on_end = [this, trip](SendResult result, const redisReply* reply) {
      OnEnd(trip, result, reply);
    };
  }
  if (!end_of_turn_.pending()) end_of_turn_.StartAtEndOfTurn();
  unsent.splice(unsent.end(), spare_, spare_.begin());
  unsent.back().call.lane = lane;
  return unsent.back();
}

// Merges go first, because a call must find the use that was admitted before it.
void BatchSender::SendAll() {
  while (!unsent_merges_.empty() || !unsent_transactions_.empty()) {
    const bool is_merge = !unsent_merges_.empty();
    RoundTrips& unsent = is_merge ? unsent_merges_ : unsent_transactions_;
    const auto trip = unsent.begin();
    sent_.splice(sent_.end(), unsent, trip);
    const size_t lane = trip->call.lane;
    RoundTrip*& filling = (is_merge ? filling_merges_ : filling_transactions_)[lane];
    if (filling == &*trip) filling = nullptr;
    if (!router_.IsUp(lane)) {
      OnEnd(trip, SendResult::kNotRun, nullptr);
      continue;
    }
    trip->batch.sent_at = fleet_.clock().Now();
    writer_.Write(trip->batch, router_.keyspace(), lane, TestTime(), trip->call.arguments);
    ++counts_.round_trips;
    router_.Run(trip->call);
  }
}

void BatchSender::OnEnd(RoundTrips::iterator trip, SendResult result, const redisReply* reply) {
  Batch& batch = trip->batch;
  absl::Status status;
  const std::optional<int> instances =
      reply != nullptr ? ReadBatchReply(*reply, batch) : std::nullopt;
  if (instances) {
    fleet_.OnReply(batch, *instances, *this);
  } else if (result == SendResult::kMigrating && batch.ids.size() > 1 &&
             batch.transactions.size() > 1) {
    SendApart(*trip);
  } else if (result == SendResult::kNotRun || result == SendResult::kMigrating) {
    status = absl::UnavailableError("the shared store is unavailable");
  } else {
    status = absl::UnknownError("the shared store's reply was lost");
  }
  for (size_t i = 0; i < trip->transactions_done.size(); ++i) {
    if (!status.ok()) batch.transactions[i]->status = status;
    std::move(trip->transactions_done[i])();
  }
  for (size_t i = 0; i < trip->merges_done.size(); ++i) {
    if (trip->merges_done[i]) std::move(trip->merges_done[i])(status, std::move(batch.merges[i]));
  }
  trip->transactions_done.clear();
  trip->merges_done.clear();
  batch.Clear();
  spare_.splice(spare_.begin(), sent_, trip);
}

// While a slot moves, its nodes serve only scripts whose keys are all on one side.
void BatchSender::SendApart(RoundTrip& trip) {
  absl::flat_hash_map<Digest, RoundTrip*> by_bucket;
  for (size_t i = 0; i < trip.transactions_done.size(); ++i) {
    Transaction& transaction = *trip.batch.transactions[i];
    // One with several buckets goes alone, so that it is not sent apart again and again.
    RoundTrip*& apart = by_bucket[transaction.charges.front().bucket];
    if (apart == nullptr || apart->batch.ids.size() > 1) {
      apart = &NewRoundTrip(trip.call.lane, unsent_transactions_);
    }
    apart->batch.Add(transaction);
    apart->transactions_done.push_back(std::move(trip.transactions_done[i]));
  }
  trip.transactions_done.clear();
}

FleetHealth::Counts BatchSender::TakeCounts() {
  counts_.errors = router_.failures() - failures_counted_;
  failures_counted_ = router_.failures();
  return std::exchange(counts_, {});
}

}  // namespace penstock
