#include "service/tools/simulate/caller_tally.h"

#include <algorithm>
#include <utility>

namespace penstock {

void CallerTally::Add(uint64_t id, const Request& request, absl::FunctionRef<Entry()> describe) {
  auto found = entries_.find(id);
  if (found == entries_.end()) {
    if (entries_.size() >= max_entries_) {
      const size_t kept = max_entries_ / 2;
      const std::vector<const Slots::value_type*> ranked = Ranked(kept);
      // Erasing moves no other entry.
      for (size_t i = kept; i < ranked.size(); ++i) entries_.erase(uint64_t{ranked[i]->first});
      exact_ = false;
    }
    found = entries_.emplace(id, Slot{.order = total_, .entry = describe()}).first;
  }
  found->second.entry.refusals.Add(request);
  ++total_;
}

std::vector<CallerTally::Entry> CallerTally::Top(size_t count) const {
  std::vector<const Slots::value_type*> ranked = Ranked(count);
  ranked.resize(std::min(count, ranked.size()));
  std::ranges::sort(ranked, {}, Rank);
  std::vector<Entry> top;
  top.reserve(ranked.size());
  for (const Slots::value_type* slot : ranked) top.push_back(slot->second.entry);
  return top;
}

std::pair<int64_t, int64_t> CallerTally::Rank(const Slots::value_type* slot) {
  return {-slot->second.entry.refusals.count, slot->second.order};
}

std::vector<const CallerTally::Slots::value_type*> CallerTally::Ranked(size_t count) const {
  std::vector<const Slots::value_type*> ranked;
  ranked.reserve(entries_.size());
  for (const Slots::value_type& slot : entries_) ranked.push_back(&slot);
  if (count < ranked.size()) {
    std::ranges::nth_element(ranked, ranked.begin() + static_cast<ptrdiff_t>(count), {}, Rank);
  }
  return ranked;
}

}  // namespace penstock
