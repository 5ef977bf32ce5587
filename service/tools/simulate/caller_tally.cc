#include "service/tools/simulate/caller_tally.h"

#include <algorithm>
#include <utility>

namespace penstock {

void CallerTally::Add(uint64_t id, const Request& request, absl::FunctionRef<Entry()> describe) {
  auto found = entries_.find(id);
  if (found == entries_.end()) {
    if (entries_.size() >= max_entries_) {
      const std::vector<uint64_t> ranked = RankedIds();
      for (size_t i = max_entries_ / 2; i < ranked.size(); ++i) entries_.erase(ranked[i]);
      exact_ = false;
    }
    found = entries_.emplace(id, Tracked{.order = total_, .entry = describe()}).first;
  }
  found->second.entry.refusals.Add(request);
  ++total_;
}

std::vector<CallerTally::Entry> CallerTally::Top(size_t count) const {
  std::vector<Entry> top;
  for (const uint64_t id : RankedIds()) {
    if (top.size() < count) top.push_back(entries_.at(id).entry);
  }
  return top;
}

std::vector<uint64_t> CallerTally::RankedIds() const {
  std::vector<uint64_t> ids;
  ids.reserve(entries_.size());
  for (const auto& [id, tracked] : entries_) ids.push_back(id);
  std::ranges::sort(ids, {}, [this](uint64_t id) {
    const Tracked& tracked = entries_.at(id);
    return std::pair(-tracked.entry.refusals.count, tracked.order);
  });
  return ids;
}

}  // namespace penstock
