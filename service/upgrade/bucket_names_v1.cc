#include "service/upgrade/bucket_names_v1.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "service/algorithms/bucket_name.h"
#include "service/algorithms/merge.h"
#include "service/algorithms/settle.h"
#include "service/store/redis/reply.h"
#include "service/store/redis/script_format.h"
#include "service/upgrade/bucket_file_v1.h"

namespace penstock {
namespace {

constexpr Micros kRetryInterval = std::chrono::milliseconds(250);
// For so long after the first new instance has started, old ones may still write.
constexpr Micros kLongestRollout = std::chrono::days(1);
constexpr size_t kMaxLookedUp = 100'000;

// 'bucket' returns the time, an old bucket and the list of a long log. 'used' tells whether release
// 1 has used the store, since each of its instances made the hash of overrides. 'since' returns
// when that was first noticed.
constexpr std::string_view kScript = R"(
  if ARGV[1] == 'bucket' then
    local time = redis.call('TIME')
    return { time[1] * 1e6 + time[2], redis.call('GET', KEYS[1]), redis.call('LRANGE', KEYS[2], 0, -1) }
  end
  if ARGV[1] == 'used' then return redis.call('HLEN', KEYS[1]) end
  redis.call('HSETNX', KEYS[2], 'from 1', ARGV[2])
  return redis.call('HGET', KEYS[2], 'from 1'))";

// A limit of a day or more was a token bucket unless it said otherwise.
absl::InlinedVector<Algorithm, 2> OldAlgorithms(const Limit& limit) {
  if (limit.algorithm == Algorithm::kFixedWindow && limit.period >= std::chrono::days(1)) {
    return {limit.algorithm, Algorithm::kTokenBucket};
  }
  return {limit.algorithm};
}

// Keeps in `fullest` the use that `old` has for `limit`, if that is more. Limits that shared
// algorithm and period had a bucket each, and all start from the highest.
void KeepFullest(const Limit& limit, Bucket old, Instant now, Bucket& fullest) {
  if (old.algorithm != limit.algorithm) {
    const Charge look = {.limit = {.count = 0, .period = limit.period}, .action = Action::kLook};
    Outcome outcome;
    Settle({&look, 1}, std::array{&old}, now, {&outcome, 1});
    if (outcome.remaining == 0) return;
    old.algorithm = limit.algorithm;
    old.full_at = WindowEnd(limit, now.wall);
    old.amount = -outcome.remaining;
    old.rate = old.busy_ms = 0;
    old.marks.Clear();
  }
  if (IsFresh(fullest, now) || HoldsMore(old, now, fullest, now)) fullest = std::move(old);
}

// Returns the longest that a bucket of release 1 can hold use.
Micros LongestLife(const Limit& limit) {
  if (!Drains(limit.algorithm)) return 2 * limit.period;
  if (limit.runs_into_debt || limit.count == 0) return kMaxPeriod;
  return limit.period * ((Capacity(limit) / limit.count) + 2);
}

std::string OldPrefix(const Router& router, size_t lane) {
  const std::string& prefix = router.keyspace().prefix(lane);
  return absl::StrCat(router.config().prefix,
                      "1:", prefix.substr(std::min(prefix.find('{'), prefix.size())));
}

struct OldBucket {
  Bucket bucket;
  Micros period{};
};

// The value is the algorithm and whether there is a list, a byte each; five doubles; and the marks.
std::optional<OldBucket> DecodeOldKey(const redisReply& reply, Instant now, bool use_own_clock) {
  constexpr size_t kHeadBytes = 42;
  constexpr size_t kMarkBytes = 16;
  const auto parts = ElementsOf(reply);
  std::string_view bytes = parts.size() == 3 ? TextOf(*parts[1]) : "";
  if (bytes.size() < kHeadBytes || (bytes.size() - kHeadBytes) % kMarkBytes != 0)
    return std::nullopt;
  OldBucket old = {
      .bucket = {.algorithm = static_cast<Algorithm>(bytes[0]), .busy_ms = kLongestBusyMs}};
  Bucket& bucket = old.bucket;
  const bool has_list = bytes[1] == 1;
  bytes.remove_prefix(2);
  bucket.written_at = Micros(TakeNumber(bytes));
  bucket.full_at = Micros(TakeNumber(bytes));
  bucket.amount = TakeNumber(bytes);
  const int64_t count = TakeNumber(bytes);
  bucket.rate = Drains(bucket.algorithm) ? count : 0;
  old.period = Micros(TakeNumber(bytes));
  for (const redisReply* listed : ElementsOf(*parts[2])) {
    std::string_view mark = TextOf(*listed);
    if (has_list && mark.size() == kMarkBytes) bucket.marks.PushBack(TakeMark(mark));
  }
  while (!bytes.empty()) bucket.marks.PushBack(TakeMark(bytes));

  const Micros store_now = std::max(
      use_own_clock ? now.steady : Micros(IntegerOf(*parts[0]).value_or(0)), bucket.written_at);
  if (!IsSound(bucket, store_now)) return std::nullopt;
  ShiftSteadyTimes(bucket, now.steady - store_now);
  return old;
}

}  // namespace

WaitingBuckets::WaitingBuckets(MemoryStore& memory, const Clock& clock)
    : memory_(memory), clock_(clock) {
  const Instant now = clock.Now();
  for (size_t shard = 0; shard < memory.shard_count(); ++shard) {
    memory.ForEach(shard, [&](const Digest& id, const Bucket& bucket, Priority) {
      if (RuleTagOf(id) < kFirstUpgradeTag) return;
      Micros& fresh_at = fresh_at_[RuleTagOf(id) - kFirstUpgradeTag];
      fresh_at = std::max(fresh_at, now.steady + bucket.full_at - ClockOf(bucket.algorithm, now));
      empty_ = false;
    });
  }
}

bool WaitingBuckets::MayHold(const Limit& limit) const {
  return !empty_ && std::ranges::any_of(OldAlgorithms(limit), [&](Algorithm algorithm) {
    const uint16_t tag = RuleTagOf(WaitingName({}, algorithm, limit.period));
    return clock_.Now().steady < fresh_at_[tag - kFirstUpgradeTag];
  });
}

void WaitingBuckets::Adopt(const Transaction& transaction, bool local_only) {
  // Visits each old bucket that is there, with the charge that could adopt it.
  const auto for_each_old = [&](auto visit) {
    for (const auto& [index, id] : transaction.old_ids) {
      const Charge& charge = transaction.charges[index];
      if (local_only && !charge.local) continue;
      for (const Algorithm algorithm : OldAlgorithms(charge.limit)) {
        memory_.Update(WaitingName(id, algorithm, charge.limit.period),
                       [&](Bucket& old, Priority&, Instant now) {
                         return !IsFresh(old, now) && visit(index, old, now);
                       });
      }
    }
  };
  bool found = false;
  for_each_old([&found](size_t, Bucket&, Instant) {
    found = true;
    return false;
  });
  if (!found) return;

  const absl::MutexLock lock(mutex_);
  std::vector<Bucket> adopted(transaction.charges.size());
  for_each_old([&](size_t index, Bucket& old, Instant now) {
    KeepFullest(transaction.charges[index].limit, old, now, adopted[index]);
    return false;
  });
  for (size_t i = 0; i < adopted.size(); ++i) {
    const Charge& charge = transaction.charges[i];
    memory_.Update(charge.bucket, [&](Bucket& bucket, Priority& priority, Instant now) {
      if (IsFresh(adopted[i], now)) return false;
      AddUse(adopted[i], bucket, now);
      bucket.group_size = charge.group_size;
      priority.named |= charge.named;
      return true;
    });
  }
  for_each_old([](size_t, Bucket& old, Instant) {
    old.full_at = Micros::zero();
    return true;
  });
}

// The old keys of one transaction's charges. It goes on even if the transaction cannot wait for it.
struct AdoptingStore::Lookup {
  struct Adoption {
    Charge charge;
    // Names the caller as release 1 did, which may have known several for one of today's.
    Digest first_old_id;
    Bucket fullest;
    bool failed = false;
  };
  std::vector<Adoption> adoptions;
  size_t awaited = 0;
};

AdoptingStore::AdoptingStore(EventLoop& loop, std::unique_ptr<Store> next, WaitingBuckets& waiting,
                             std::optional<SharedStore> shared)
    : next_(std::move(next)),
      waiting_(waiting),
      shared_(std::move(shared)),
      ask_(loop, [this] { AskWhetherUpgraded(); }),
      deadline_(loop, [this] { PassOnReady(); }) {
  if (!shared_) return;
  router_ = std::make_unique<Router>(loop, shared_->config, kScript);
  ask_.StartAtEndOfTurn();
}

void AdoptingStore::Run(size_t lane, CommandArgs arguments,
                        absl::AnyInvocable<void(const redisReply*)> done) {
  if (!router_->IsUp(lane)) return done(nullptr);
  const auto call = calls_.insert(calls_.end(), {.lane = lane, .arguments = std::move(arguments)});
  call->on_end = [this, call, done = std::move(done)](SendResult, const redisReply* reply) mutable {
    done(reply);
    calls_.erase(call);
  };
  router_->Run(*call);
}

void AdoptingStore::AskWhetherUpgraded() {
  if (upgraded_at_) {
    // The connection is no longer needed, once its last call has ended.
    if (!calls_.empty()) return ask_.Start(kRetryInterval);
    return router_.reset();
  }
  const auto on_time = [this](const redisReply* reply) {
    if (reply != nullptr) upgraded_at_ = Micros(IntegerOf(*reply).value_or(0));
    if (!upgraded_at_) ask_.Start(kRetryInterval);
  };
  Run(0, {"1", OldPrefix(*router_, 0) + "map:overrides-1", "used"},
      [this, on_time](const redisReply* reply) {
        if (reply != nullptr && IntegerOf(*reply) == 0) upgraded_at_ = Micros::zero();
        if (reply == nullptr || upgraded_at_) return ask_.Start(kRetryInterval);
        const Keyspace& keyspace = router_->keyspace();
        Run(0,
            {"2", keyspace.first_key(0), keyspace.prefix(0) + "upgrades", "since",
             absl::StrCat(shared_->fleet.clock().Now().wall.count())},
            on_time);
      });
}

bool AdoptingStore::StoreMayHold(const Limit& limit) const {
  if (!shared_ || upgraded_at_ == Micros::zero()) return false;
  return !upgraded_at_ ||
         shared_->fleet.clock().Now().wall < *upgraded_at_ + kLongestRollout + LongestLife(limit);
}

bool AdoptingStore::MayAdopt(const Limit& limit) const {
  return waiting_.MayHold(limit) || StoreMayHold(limit);
}

void AdoptingStore::Apply(Transaction& transaction, Done done) {
  std::shared_ptr<Lookup> lookup;
  if (!transaction.old_ids.empty()) {
    // What an instance of an old fleet saved of a shared bucket is only a copy.
    const bool had_store = upgraded_at_.value_or(Micros::zero()) != Micros::zero();
    if (!waiting_.empty()) waiting_.Adopt(transaction, /*local_only=*/had_store);
    if (router_ != nullptr) lookup = StartLookup(transaction);
  }
  if (held_.empty() && (lookup == nullptr || lookup->awaited == 0)) {
    return next_->Apply(transaction, std::move(done));
  }
  // The call then needs a round trip of its own. If it cannot wait, the use is added a moment
  // later.
  const Micros wait = shared_->fleet.timeout() / 3;
  held_.push_back({.transaction = &transaction,
                   .done = std::move(done),
                   .lookup = std::move(lookup),
                   .deadline = SystemClock().Now().steady + wait});
  if (!deadline_.pending()) deadline_.Start(wait);
}

std::shared_ptr<AdoptingStore::Lookup> AdoptingStore::StartLookup(const Transaction& transaction) {
  auto lookup = std::make_shared<Lookup>();
  // One more than the keys, so that none can end the lookup inside the loop.
  lookup->awaited = 1;
  const auto on_key = [this, lookup] {
    if (--lookup->awaited == 0) Finish(*lookup);
  };
  bool is_wanted = false;
  for (size_t i = 0; i < transaction.old_ids.size(); ++i) {
    const auto& [index, id] = transaction.old_ids[i];
    const Charge& charge = transaction.charges[index];
    if (i == 0 || transaction.old_ids[i - 1].charge != index) {
      is_wanted =
          !charge.local && StoreMayHold(charge.limit) && !looked_up_.contains({charge.bucket, id});
      if (is_wanted) lookup->adoptions.push_back({.charge = charge, .first_old_id = id});
    }
    if (!is_wanted) continue;
    const size_t lane = router_->keyspace().LaneOf(id);
    const std::string key = OldPrefix(*router_, lane) + id.Hex();
    ++lookup->awaited;
    Run(lane, {"2", key, key + ":log", "bucket"},
        [this, lookup, on_key, place = lookup->adoptions.size() - 1](const redisReply* reply) {
          Lookup::Adoption& adoption = lookup->adoptions[place];
          const Limit& limit = adoption.charge.limit;
          const Instant now = shared_->fleet.clock().Now();
          adoption.failed |= reply == nullptr;
          const auto old =
              reply != nullptr ? DecodeOldKey(*reply, now, shared_->use_own_clock) : std::nullopt;
          if (old && (old->period == limit.period || IsSlot(limit)) &&
              std::ranges::count(OldAlgorithms(limit), old->bucket.algorithm) > 0) {
            KeepFullest(limit, old->bucket, now, adoption.fullest);
          }
          on_key();
        });
  }
  on_key();
  return lookup;
}

void AdoptingStore::Finish(Lookup& lookup) {
  for (Lookup::Adoption& adoption : lookup.adoptions) {
    if (adoption.failed) continue;
    const Charge& charge = adoption.charge;
    if (looked_up_.size() == kMaxLookedUp) looked_up_.clear();
    const std::pair<Digest, Digest> name = {charge.bucket, adoption.first_old_id};
    looked_up_.insert(name);
    if (IsFresh(adoption.fullest, shared_->fleet.clock().Now())) continue;
    adoption.fullest.group_size = charge.group_size;
    // The store remembers the adoption for as long as anybody may look for the old key.
    shared_->remote.Merge({.id = charge.bucket,
                           .bucket = std::move(adoption.fullest),
                           .sender = adoption.first_old_id.high,
                           .serial = 1,
                           .may_be_repeat = true,
                           .remember_for = kLongestRollout + LongestLife(charge.limit)},
                          [this, name](const absl::Status& status, BucketMerge&& /*merge*/) {
                            if (!status.ok()) looked_up_.erase(name);
                          });
  }
  if (!held_.empty()) deadline_.StartAtEndOfTurn();
}

void AdoptingStore::PassOnReady() {
  while (!held_.empty()) {
    Held& first = held_.front();
    const Micros wait = first.deadline - SystemClock().Now().steady;
    if (first.lookup != nullptr && first.lookup->awaited > 0 && wait > Micros::zero()) {
      return deadline_.Start(wait);
    }
    Held ready = std::move(first);
    held_.pop_front();
    next_->Apply(*ready.transaction, std::move(ready.done));
  }
}

}  // namespace penstock
