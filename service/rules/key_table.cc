#include "service/rules/key_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/hash/hash.h"

namespace penstock {
namespace {

using AnchorUse = KeyTable::AnchorUse;

bool Precedes(const AnchorUse& a, const AnchorUse& b) {
  return std::pair(a.workspace, a.anchor.code) < std::pair(b.workspace, b.anchor.code);
}

// Sums the sorted entries that are for one workspace and anchor, and drops those that come to zero.
std::vector<AnchorUse> Summed(std::span<const AnchorUse> uses) {
  std::vector<AnchorUse> sums;
  for (const AnchorUse& use : uses) {
    if (sums.empty() || Precedes(sums.back(), use)) {
      sums.push_back(use);
    } else {
      sums.back().keys += use.keys;
      if (sums.back().keys == 0) sums.pop_back();
    }
  }
  sums.shrink_to_fit();
  return sums;
}

void AddAnchors(const KeyPage* page, int32_t sign, std::vector<AnchorUse>& uses) {
  if (page == nullptr || !page->anchors_workspaces()) return;
  for (const KeyRow& row : page->Rows()) {
    if (row.workspace.empty() || row.anchor.empty()) continue;
    uses.push_back({.workspace = absl::HashOf(row.workspace), .anchor = row.anchor, .keys = sign});
  }
}

}  // namespace

std::shared_ptr<const KeyTable> KeyTable::With(const Pages& pages) const {
  auto table = std::make_shared<KeyTable>(*this);
  std::vector<AnchorUse> changes;
  for (const auto& [number, page] : pages) {
    const KeyPage* old = pages_[number].get();
    if (page.get() == old) continue;
    AddAnchors(old, -1, changes);
    AddAnchors(page.get(), 1, changes);
    table->size_ += (page ? page->size() : 0) - (old != nullptr ? old->size() : 0);
    table->pages_[number] = page;
    table->indexes_[number] = page ? page->index() : KeyPage::Index();
  }
  table->CountAnchors(std::move(changes));
  return table;
}

void KeyTable::CountAnchors(std::vector<AnchorUse> changes) {
  std::ranges::sort(changes, Precedes);
  std::map<size_t, std::vector<AnchorUse>> by_shard;
  for (const AnchorUse& change : Summed(changes)) {
    by_shard[change.workspace % kAnchorShards].push_back(change);
  }
  for (const auto& [number, added] : by_shard) {
    std::shared_ptr<const std::vector<AnchorUse>>& shard = anchors_[number];
    std::vector<AnchorUse> all;
    std::ranges::merge(shard ? std::span(*shard) : std::span<const AnchorUse>(), added,
                       std::back_inserter(all), Precedes);
    shard = std::make_shared<const std::vector<AnchorUse>>(Summed(all));
  }
}

std::span<const AnchorUse> KeyTable::AnchorsOf(std::string_view workspace) const {
  const uint64_t hash = absl::HashOf(workspace);
  const std::vector<AnchorUse>* shard = anchors_[hash % kAnchorShards].get();
  if (shard == nullptr) return {};
  return std::ranges::equal_range(*shard, hash, {}, &AnchorUse::workspace);
}

void KeyTable::ForEach(absl::FunctionRef<bool(const KeyRow&)> visit,
                       const std::optional<Digest>& after) const {
  const size_t first = after ? KeyPage::NumberOf(*after) : 0;
  for (size_t number = first; number < KeyPage::kPages; ++number) {
    if (pages_[number] == nullptr) continue;
    for (const KeyRow& row : pages_[number]->Rows()) {
      if (row.is_deleted() || (number == first && row.key <= after)) continue;
      if (!visit(row)) return;
    }
  }
}

}  // namespace penstock
