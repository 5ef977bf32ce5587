#include "service/telemetry/usage_table.h"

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
  const absl::uint128 hash = absl::HashOf(calls.caller.digest, calls.caller.scope);
  Set& set = sets_[absl::Uint128High64(hash * sets_.size())];
  const auto bytes = std::as_bytes(std::span(set));
  for (size_t at = 0; at < bytes.size(); at += ABSL_CACHELINE_SIZE) {
    absl::PrefetchToLocalCache(&bytes[at]);
  }
  Flush();
  pending_ = calls;
  pending_set_ = &set;
  empty_ = false;
}

void UsageTable::Flush() {
  if (pending_set_ != nullptr) Place(pending_, *std::exchange(pending_set_, nullptr));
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
