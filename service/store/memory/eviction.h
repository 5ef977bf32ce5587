#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/base/time.h"
#include "service/store/memory/table_entry.h"

namespace penstock {

// Chooses the buckets that one table forgets in one step: the fresh ones, and others up to an
// eighth of all. Anonymous callers go before named ones. Among either, the rule with the most
// buckets gives way, and loses those of the least worth, nearest to recovery first.
//
// A table is a random sample of all buckets, so its own counts stand for those of the whole store.
class Eviction {
 public:
  Eviction(std::span<const TableEntry> entries, Instant now);

  // Whether the entry stays. Call it once for each occupied entry, in order.
  bool Keeps(const TableEntry& entry);

  // The number of chosen buckets that are not fresh.
  size_t forgotten() const { return forgotten_; }

 private:
  // The buckets of one rule's named callers, or of its anonymous ones.
  struct Group {
    void FindCut();

    std::vector<uint64_t> ranks;
    size_t to_forget = 0;
    // Every bucket below this rank goes, and so do `tied_to_forget` of the `tied` that have it.
    uint64_t cut = 0;
    size_t tied = 0;
    size_t tied_to_forget = 0;
    size_t tied_owed = 0;
  };

  // Takes `count` buckets, each from the largest of `groups`.
  static void TakeFromLargest(std::vector<Group*> groups, size_t count);

  const Instant now_;
  absl::flat_hash_map<uint32_t, Group> groups_;
  size_t forgotten_ = 0;
};

}  // namespace penstock
