#include "service/store/redis/redis_store.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/store/redis/arrears.h"
#include "service/store/redis/courier.h"
#include "service/store/redis/refusals.h"
#include "service/store/redis/split.h"

namespace penstock {
namespace {

constexpr Micros kTick = std::chrono::milliseconds(100);
// Quiet ticks before a worker calls itself recovered, so that a flapping store logs little. It
// uses the store again at once.
constexpr int kTicksToRecover = 10;

bool IsReset(const Charge& charge) { return charge.action == Action::kReset; }

}  // namespace

class RedisStore::Worker {
 public:
  Worker(EventLoop& loop, RedisConfig config, MemoryStore& memory, const Clock& clock,
         FleetHealth& health, Options options)
      : memory_(memory),
        clock_(clock),
        health_(health),
        fail_when_down_(options.fail_when_down),
        courier_(loop, std::move(config), memory, clock, options.test_clock),
        keyspace_(courier_.router().keyspace()),
        arrears_(courier_),
        refusals_(memory, clock),
        tick_(loop, [this] { Tick(); }) {
    tick_.Start(kTick);
  }

  void Apply(Transaction& transaction, Done done) {
    const std::vector<Charge>& charges = transaction.charges;
    if (std::ranges::all_of(charges, &Charge::local)) {
      return memory_.Apply(transaction, std::move(done));
    }
    if (charges.size() > Batch::kMaxCharges) {
      transaction.status = absl::ResourceExhaustedError(
          absl::StrCat("a call may meet at most ", Batch::kMaxCharges, " limits"));
      return std::move(done)();
    }
    if (arrears_.HasRoom(charges.size()) && refusals_.Refuse(transaction)) {
      ++counts_.refused_locally;
      arrears_.Record(transaction, /*admitted=*/false);
      return std::move(done)();
    }
    Call& call = NewCall(transaction, std::move(done));
    const bool by_bucket = keyspace_.lane_count() > 1;
    if (std::ranges::any_of(charges, &Charge::local) || (by_bucket && charges.size() > 1)) {
      call.split.Cut(transaction, by_bucket);
      return StartParts(call);
    }
    Send(transaction, [this, &call](SendResult result) { FinishWhole(call, result); });
  }

 private:
  struct Call {
    Transaction* transaction = nullptr;
    Done done;
    Split split;
    size_t parts_out = 0;
  };

  Call& NewCall(Transaction& transaction, Done done) {
    if (spare_calls_.empty()) spare_calls_.push_back(&calls_.emplace_back());
    Call& call = *spare_calls_.back();
    spare_calls_.pop_back();
    call.transaction = &transaction;
    call.done = std::move(done);
    return call;
  }

  // Ends inline if the lane is closed.
  void Send(Transaction& transaction, absl::AnyInvocable<void(SendResult) &&> done) {
    const size_t lane = keyspace_.LaneOf(transaction.charges.front().bucket);
    if (!courier_.IsOpen(lane)) return std::move(done)(SendResult::kNotRun);
    if (!arrears_.empty()) {
      for (const Charge& charge : transaction.charges) arrears_.Pay(charge.bucket);
    }
    courier_.Send(lane, {.transaction = &transaction, .done = std::move(done)});
  }

  void FinishWhole(Call& call, SendResult result) {
    Transaction& transaction = *call.transaction;
    if (result != SendResult::kDone) DecideAlone(transaction);
    if (result == SendResult::kNotRun && transaction.status.ok()) {
      arrears_.Record(transaction, transaction.admitted);
    }
    Finish(call, result == SendResult::kDone);
  }

  void StartParts(Call& call) {
    std::span<Split::Part> shared = call.split.parts();
    bool refused = false;
    if (shared.front().local()) {
      memory_.Apply(shared.front().transaction, [] {});
      refused = !shared.front().transaction.admitted;
      shared = shared.subspan(1);
    }
    call.parts_out = shared.size();
    for (Split::Part& part : shared) {
      for (Charge& charge : part.transaction.charges) {
        if (refused && charge.action == Action::kTakeIfAdmitted) charge.action = Action::kLook;
      }
      Send(part.transaction, [this, &call, &part](SendResult result) {
        part.result = result;
        if (result != SendResult::kDone) DecideAlone(part.transaction);
        if (--call.parts_out == 0) FinishParts(call);
      });
    }
  }

  void FinishParts(Call& call) {
    Transaction& whole = *call.transaction;
    call.split.Join(whole);
    bool by_store = true;
    for (const Split::Part& part : call.split.parts()) {
      by_store &= part.local() || part.result == SendResult::kDone;
      if (!part.transaction.status.ok()) continue;
      if (part.result == SendResult::kNotRun) arrears_.Record(part.transaction, whole.admitted);
      if (whole.admitted || !part.transaction.admitted) continue;
      GiveBack(part);
      DescribeAsRefused(part, whole);
    }
    Finish(call, by_store);
  }

  // The store is not credited with what it may never have been charged.
  void GiveBack(const Split::Part& part) {
    const Transaction& taken = part.transaction;
    scratch_.charges.clear();
    for (size_t i = 0; i < taken.charges.size(); ++i) {
      Charge charge = taken.charges[i];
      const Outcome& outcome = taken.outcomes[i];
      if (charge.action != Action::kTakeIfAdmitted || !outcome.fits || charge.cost == 0) continue;
      charge.action = Action::kRefund;
      const Micros void_from = LastMomentToUndo(charge, outcome, taken.decided_at);
      if (clock_.Now().wall < void_from) scratch_.charges.push_back(charge);
      if (!part.local() && part.result == SendResult::kDone) arrears_.Post(charge, void_from);
    }
    memory_.Apply(scratch_, [] {});
  }

  // The outcomes of a part that was admitted describe a call that did not happen.
  void DescribeAsRefused(const Split::Part& part, Transaction& whole) {
    scratch_.charges = part.transaction.charges;
    for (Charge& charge : scratch_.charges) {
      if (charge.action != Action::kTakeIfAdmitted) charge.action = Action::kLook;
    }
    refusals_.SettleAsRefused(scratch_);
    for (size_t i = 0; i < part.origins.size(); ++i) {
      if (part.transaction.charges[i].action > Action::kLook) continue;
      Outcome& outcome = whole.outcomes[part.origins[i]];
      outcome = {
          .fits = outcome.fits,
          .taken = outcome.taken && part.transaction.charges[i].action != Action::kTakeIfAdmitted,
          .remaining = scratch_.outcomes[i].remaining,
          .reset_after = scratch_.outcomes[i].reset_after,
          .delay = scratch_.charges[i].action == Action::kLook ? outcome.delay : Micros{},
          .blocked_from = scratch_.outcomes[i].blocked_from,
          .blocked_until = scratch_.outcomes[i].blocked_until};
    }
  }

  void DecideAlone(Transaction& transaction) {
    if (fail_when_down_ || std::ranges::any_of(transaction.charges, IsReset)) {
      transaction.status = absl::UnavailableError("the shared store is unavailable");
    } else {
      memory_.Apply(transaction, [] {});
    }
  }

  void Finish(Call& call, bool by_store) {
    if (by_store) {
      refusals_.Learn(*call.transaction);
    } else {
      ++counts_.decided_alone;
      Degrade();
    }
    Done done = std::move(call.done);
    spare_calls_.push_back(&call);
    std::move(done)();
  }

  void Degrade() {
    if (std::exchange(ticks_to_recover_, kTicksToRecover) > 0) return;
    const Router& router = courier_.router();
    health_.OnDegraded(router.AllUp() ? "no reply within the store timeout" : router.problem());
  }

  void Tick() {
    tick_.Start(kTick);
    arrears_.PaySome(clock_.Now().wall);
    refusals_.Sweep();
    if (!courier_.AllOpen()) {
      Degrade();
    } else if (ticks_to_recover_ > 0 && --ticks_to_recover_ == 0) {
      health_.OnRecovered();
    }
    const int64_t errors = courier_.timeouts() + courier_.router().failures();
    counts_.errors = errors - std::exchange(errors_reported_, errors);
    counts_.round_trips =
        courier_.round_trips() - std::exchange(round_trips_reported_, courier_.round_trips());
    health_.Add(std::exchange(counts_, {}));
  }

  MemoryStore& memory_;
  const Clock& clock_;
  FleetHealth& health_;
  const bool fail_when_down_;
  Courier courier_;
  const Keyspace& keyspace_;
  Arrears arrears_;
  Refusals refusals_;
  Timer tick_;

  std::deque<Call> calls_;
  std::vector<Call*> spare_calls_;
  Transaction scratch_;

  // Since the last tick.
  FleetHealth::Counts counts_;
  int64_t errors_reported_ = 0;
  int64_t round_trips_reported_ = 0;
  // Above zero while degraded.
  int ticks_to_recover_ = 0;
};

RedisStore::RedisStore(EventLoop& loop, RedisConfig config, MemoryStore& memory, const Clock& clock,
                       FleetHealth& health, Options options)
    : worker_(std::make_unique<Worker>(loop, std::move(config), memory, clock, health, options)) {}

RedisStore::~RedisStore() = default;

void RedisStore::Apply(Transaction& transaction, Done done) {
  worker_->Apply(transaction, std::move(done));
}

}  // namespace penstock
