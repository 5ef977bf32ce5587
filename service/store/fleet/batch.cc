#include "service/store/fleet/batch.h"

#include <utility>

namespace penstock {

void Batch::Add(Transaction& transaction) {
  transactions.push_back(&transaction);
  for (const Charge& charge : transaction.charges) AddPlace(charge.bucket);
}

void Batch::Add(BucketMerge merge) {
  AddPlace(merge.id);
  merges.push_back(std::move(merge));
}

void Batch::AddPlace(const Digest& id) {
  const auto [entry, is_new] = place_of_.try_emplace(id, ids.size());
  if (is_new) ids.push_back(id);
  places.push_back(entry->second);
}

void Batch::Clear() {
  transactions.clear();
  merges.clear();
  ids.clear();
  places.clear();
  stored.clear();
  lowered.clear();
  // Unlike clear(), this keeps the table.
  place_of_.erase(place_of_.begin(), place_of_.end());
}

}  // namespace penstock
