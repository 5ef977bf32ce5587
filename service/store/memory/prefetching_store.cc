#include "service/store/memory/prefetching_store.h"

#include <span>
#include <utility>

namespace penstock {
namespace {

// So many calls are enough to overlap their fetches, and few enough to stay in the cache.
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
  // A callback may add to the lists.
  for (size_t done = 0; done < waiting_.size();) {
    memory_.ApplyAll(std::span(waiting_).subspan(done));
    for (const size_t settled = waiting_.size(); done < settled; ++done) {
      std::exchange(callbacks_[done], nullptr)();
    }
  }
  waiting_.clear();
  callbacks_.clear();
  settling_ = false;
}

}  // namespace penstock
