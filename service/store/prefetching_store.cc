#include "service/store/prefetching_store.h"

#include <utility>

namespace penstock {
namespace {

// Enough to overlap their fetches, and few enough that the calls stay in the cache.
constexpr size_t kMaxWaiting = 16;

}  // namespace

void PrefetchingStore::Apply(Transaction& transaction, Done done) {
  waiting_.push_back({.transaction = &transaction, .done = std::move(done)});
  if (settling_) return;
  if (waiting_.size() >= kMaxWaiting) {
    SettleWaiting();
  } else if (!end_of_turn_.pending()) {
    end_of_turn_.StartAtEndOfTurn();
  }
}

void PrefetchingStore::SettleWaiting() {
  settling_ = true;
  for (const Waiting& each : waiting_) {
    for (const Charge& charge : each.transaction->charges) memory_.Prefetch(charge.bucket);
  }
  // NOLINTNEXTLINE(modernize-loop-convert): a callback may add to the list.
  for (size_t i = 0; i < waiting_.size(); ++i) {
    memory_.Apply(*waiting_[i].transaction, std::move(waiting_[i].done));
  }
  waiting_.clear();
  settling_ = false;
}

}  // namespace penstock
