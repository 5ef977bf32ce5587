#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "service/tools/simulate/request.h"

namespace penstock {

// How many calls had something in common, and when the first and the last came.
struct Occurrences {
  void Add(const Request& request) {
    if (count++ == 0) {
      first_at = request.at;
      first_line = request.line;
    }
    last_at = request.at;
  }

  int64_t count = 0;
  Micros first_at{};
  Micros last_at{};
  int64_t first_line = 0;
};

// The callers that one rule or another refused most, in bounded memory: when it is full, it forgets
// the half with the fewest refusals.
class CallerTally {
 public:
  struct Entry {
    std::string caller;
    std::string plan;
    std::string plan_source;
    std::string rule;
    bool shadow = false;
    Occurrences refusals;
  };

  explicit CallerTally(size_t max_entries = 50'000) : max_entries_(max_entries) {}

  // `id` stands for the caller and the rule. `describe` is called if they are new.
  void Add(uint64_t id, const Request& request, absl::FunctionRef<Entry()> describe);

  // The most refused first, and of equals the earliest.
  std::vector<Entry> Top(size_t count) const;

  size_t size() const { return entries_.size(); }
  int64_t total() const { return total_; }
  // If not, the size and each entry's count are lower bounds.
  bool exact() const { return exact_; }

 private:
  struct Tracked {
    // The total when the entry was added, which breaks ties.
    int64_t order = 0;
    Entry entry;
  };

  // Returns every id, in the order of Top.
  std::vector<uint64_t> RankedIds() const;

  size_t max_entries_;
  absl::flat_hash_map<uint64_t, Tracked> entries_;
  int64_t total_ = 0;
  bool exact_ = true;
};

}  // namespace penstock
