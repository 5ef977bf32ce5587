#include "service/store/prefetching_store.h"

#include <utility>

namespace penstock {
namespace {

// Enough to overlap their fetches, and few enough that the calls stay in the cache.
constexpr size_t kMaxWaiting = 16;

}  // namespace

void PrefetchingStore::Apply(Transaction& transaction, Done done) {
  waiting_.push_back(&transaction);
  callbacks_.push_back(std::move(done));
  if (settling_) return;
  if (waiting_.size() >= kMaxWaiting) {
    SettleWaiting();
  } else if (!end_of_turn_.pending()) {
    end_of_turn_.StartAtEndOfTurn();
  }
}

void PrefetchingStore::SettleWaiting() {
  settling_ = true;
  memory_.Prefetch(waiting_);
  // A callback may add to the lists.
  for (size_t i = 0; i < waiting_.size(); ++i) {
    memory_.ApplyPrefetched(*waiting_[i]);
    std::exchange(callbacks_[i], nullptr)();
  }
  waiting_.clear();
  callbacks_.clear();
  settling_ = false;
}

}  // namespace penstock
