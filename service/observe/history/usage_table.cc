#include "service/observe/history/usage_table.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/base/prefetch.h"
#include "absl/hash/hash.h"
#include "absl/log/check.h"
#include "absl/numeric/int128.h"

namespace penstock {

UsageTable::UsageTable(size_t bytes) {
  const size_t count = std::max<size_t>(bytes / sizeof(Set), 1);
  // Unlike the heap's, these pages are zero without being touched, and go back to the system.
  void* pages = mmap(nullptr, count * sizeof(Set), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  PCHECK(pages != MAP_FAILED) << "cannot reserve memory for usage history";
  sets_ = {static_cast<Set*>(pages), count};
}

UsageTable::~UsageTable() { munmap(sets_.data(), sets_.size_bytes()); }

void UsageTable::Add(const UsageEntry& calls) {
  empty_ = false;
  pending_[pending_count_++] = calls;
  if (pending_count_ == pending_.size()) Flush();
}

void UsageTable::Flush() {
  const size_t count = std::exchange(pending_count_, 0);
  std::array<Set*, kMaxPending> sets{};
  for (size_t i = 0; i < count; ++i) {
    const absl::uint128 hash = absl::HashOf(pending_[i].caller.digest, pending_[i].caller.scope);
    sets[i] = &sets_[absl::Uint128High64(hash * sets_.size())];
  }
  for (size_t line = 0; line < sizeof(Set); line += ABSL_CACHELINE_SIZE) {
    for (size_t i = 0; i < count; ++i) {
      absl::PrefetchToLocalCache(reinterpret_cast<const char*>(sets[i]) + line);
    }
  }
  for (size_t i = 0; i < count; ++i) Place(pending_[i], *sets[i]);
}

void UsageTable::Place(const UsageEntry& calls, Set& set) {
  // Places fill in order and are never emptied.
  for (UsageEntry& entry : set) {
    if (entry.caller == calls.caller || entry.empty()) {
      entry.caller = calls.caller;
      entry.Absorb(calls);
      return;
    }
  }
  // Ties go to each place in turn, which gives a newcomer time to make its second call.
  const size_t first = ++displaced_;
  size_t least = first % kWays;
  for (size_t step = 1; step < kWays && set[least].Worth() > 1; ++step) {
    const size_t way = (first + step) % kWays;
    if (set[way].Worth() < set[least].Worth()) least = way;
  }
  set[least] = calls;
}

}  // namespace penstock
