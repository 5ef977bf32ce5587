#include "service/limiter/limiter.h"

#include <utility>

#include "absl/log/check.h"
#include "service/limiter/side_charges.h"

namespace penstock {
namespace {

// Without this bound, every pending call could end up as large as the largest batch.
constexpr size_t kMaxIdleEntries = 2048;

}  // namespace

struct Limiter::PendingCall {
  // Keeps alive the rules that the batch points to.
  std::shared_ptr<const Config> config;
  ChargesBatch batch;
  // At least one for each entry of the batch. It borrows the entry's list while the store works.
  std::vector<Transaction> transactions;
  // For the entries that have needed one.
  std::vector<std::unique_ptr<SideCharges>> side_charges;
  std::vector<Decision> decisions;
  size_t awaited_answers = 0;
  Done done;
};

Limiter::Limiter(Store& store, const Clock& clock, Observer* observer, Config config,
                 Options options)
    : store_(store),
      observer_(observer),
      options_(std::move(options)),
      config_(std::make_shared<const Config>(std::move(config))),
      matcher_(*config_, clock, observer, options_.quota_mode, options_.may_adopt) {}

Limiter::~Limiter() = default;

void Limiter::SetConfig(Config config) {
  // Each limiter has its own copy, so that threads share no reference count.
  config_ = std::make_shared<const Config>(std::move(config));
  matcher_.SetConfig(*config_);
  for (PendingCall* call : idle_) call->config.reset();
}

ChargesBatch& Limiter::NewBatch() {
  if (idle_.empty()) idle_.push_back(calls_.emplace_back(std::make_unique<PendingCall>()).get());
  idle_.back()->batch.Clear();
  return idle_.back()->batch;
}

void Limiter::Decide(ChargesBatch& batch, Done done) {
  PendingCall& call = *idle_.back();
  CHECK(&batch == &call.batch);
  idle_.pop_back();
  idle_entries_ -= call.transactions.size();
  if (call.config == nullptr) call.config = config_;
  call.done = std::move(done);

  const std::span<Charges> entries = batch.all();
  if (call.transactions.size() < entries.size()) call.transactions.resize(entries.size());
  // One more than the store will give, so that the call cannot end inside the loop.
  call.awaited_answers = entries.size() + 1;
  for (size_t i = 0; i < entries.size(); ++i) {
    call.transactions[i].charges.swap(entries[i].list);
    if (options_.may_adopt) call.transactions[i].old_ids.swap(entries[i].old_ids);
    const auto answered = [this, &call] { OnStoreAnswered(call); };
    if (!entries[i].has_side_charges) {
      store_.Apply(call.transactions[i], answered);
      continue;
    }
    if (call.side_charges.size() <= i) call.side_charges.resize(entries.size());
    std::unique_ptr<SideCharges>& side = call.side_charges[i];
    if (side == nullptr) side = std::make_unique<SideCharges>(store_, options_.shadow_mode);
    side->Apply(entries[i], call.transactions[i], answered);
  }
  OnStoreAnswered(call);
}

void Limiter::OnStoreAnswered(PendingCall& call) {
  if (--call.awaited_answers > 0) return;
  absl::Status status;
  const std::span<Charges> entries = call.batch.all();
  for (size_t i = 0; i < entries.size(); ++i) {
    Transaction& transaction = call.transactions[i];
    transaction.charges.swap(entries[i].list);
    if (transaction.status.ok()) {
      call.decisions.emplace_back(entries[i], transaction, options_.shadow_mode);
      if (observer_ != nullptr) observer_->OnDecision(call.decisions.back());
    } else {
      status.Update(transaction.status);
      if (observer_ != nullptr) observer_->OnStoreError(entries[i]);
    }
  }
  if (!status.ok()) call.decisions.clear();
  std::exchange(call.done, nullptr)(status, call.decisions);
  Recycle(call);
}

void Limiter::Recycle(PendingCall& call) {
  call.decisions.clear();
  // An idle call must not keep replaced rules alive.
  if (call.config != config_) call.config.reset();
  if (idle_entries_ > kMaxIdleEntries && call.transactions.size() > 1) call = {};
  idle_entries_ += call.transactions.size();
  idle_.push_back(&call);
}

}  // namespace penstock
