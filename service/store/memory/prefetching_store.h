#pragma once

#include <vector>

#include "service/base/event_loop.h"
#include "service/store/memory/memory_store.h"
#include "service/store/store.h"

namespace penstock {

// Applies one event loop's transactions to the memory store. A bucket is seldom in the CPU's cache,
// so this gathers a few calls, fetches all their buckets at once, and settles them. None waits past
// the end of the loop's turn.
class PrefetchingStore final : public Store {
 public:
  PrefetchingStore(EventLoop& loop, MemoryStore& memory)
      : memory_(memory), end_of_turn_(loop, [this] { SettleWaiting(); }) {}

  void Apply(Transaction& transaction, Done done) override;

 private:
  void SettleWaiting();

  MemoryStore& memory_;
  Timer end_of_turn_;
  std::vector<Transaction*> waiting_;
  // One for each waiting transaction.
  std::vector<Done> callbacks_;
  bool settling_ = false;
};

}  // namespace penstock
