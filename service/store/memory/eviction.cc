#include "service/store/memory/eviction.h"

#include <algorithm>
#include <chrono>

#include "service/algorithms/bucket_name.h"

namespace penstock {
namespace {

// A step reads the whole table, so it must make room for many buckets.
constexpr size_t kUsualShare = 8;
constexpr size_t kLeastShare = 64;
// So many fresh buckets are room enough.
constexpr size_t kEnoughFreshShare = 16;

constexpr uint32_t kNamedBit = 1 << 16;

uint32_t GroupOf(const TableEntry& entry) {
  return RuleTagOf(entry.id()) | (entry.priority().named ? kNamedBit : 0);
}

bool AwaitsAdoption(uint32_t group) { return (group & ~kNamedBit) >= kFirstUpgradeTag; }

// Orders buckets by worth, then by time to recovery, then by use. Never zero.
uint64_t RankOf(const TableEntry& entry, Instant now) {
  constexpr int kUseBits = 16;
  // A bucket's times have 52 bits of microseconds.
  constexpr int kTimeBits = 43;
  const uint64_t left_ms =
      std::chrono::ceil<std::chrono::milliseconds>(entry.TimeLeft(now)).count();
  const uint64_t use = std::min<int64_t>(entry.window_use(), (1 << kUseBits) - 1);
  return (((uint64_t{entry.priority().worth} << kTimeBits) | left_ms) << kUseBits) | use;
}

}  // namespace

Eviction::Eviction(std::span<const TableEntry> entries, Instant now) : now_(now) {
  size_t all = 0;
  size_t fresh = 0;
  for (const TableEntry& entry : entries) {
    if (!entry.occupied()) continue;
    ++all;
    if (entry.IsFresh(now)) {
      ++fresh;
    } else {
      groups_[GroupOf(entry)].ranks.push_back(RankOf(entry, now));
    }
  }
  if (fresh * kEnoughFreshShare >= all) return;

  // Release 1 did not record who was named. Its buckets all count as named, unless there are so
  // many that they are the flood.
  size_t awaiting = 0;
  for (const auto& [key, group] : groups_) awaiting += AwaitsAdoption(key) ? group.ranks.size() : 0;
  std::vector<Group*> named;
  std::vector<Group*> anonymous;
  size_t anonymous_buckets = 0;
  for (auto& [key, group] : groups_) {
    const bool is_named = AwaitsAdoption(key) ? awaiting * 2 <= all : (key & kNamedBit) != 0;
    (is_named ? named : anonymous).push_back(&group);
    anonymous_buckets += is_named ? 0 : group.ranks.size();
  }

  // Where named callers fill most of the table, a usual step would take every anonymous bucket.
  const size_t usual = (all / kUsualShare) + 1 - fresh;
  forgotten_ = std::min(usual, std::max(anonymous_buckets / 2, (all / kLeastShare) + 1));
  TakeFromLargest(anonymous, std::min(forgotten_, anonymous_buckets));
  TakeFromLargest(named, forgotten_ - std::min(forgotten_, anonymous_buckets));
  for (auto& [key, group] : groups_) group.FindCut();
}

void Eviction::TakeFromLargest(std::vector<Group*> groups, size_t count) {
  const auto size_left = [](const Group* group) { return group->ranks.size() - group->to_forget; };
  std::ranges::make_heap(groups, {}, size_left);
  for (; count > 0; --count) {
    std::ranges::pop_heap(groups, {}, size_left);
    ++groups.back()->to_forget;
    std::ranges::push_heap(groups, {}, size_left);
  }
}

void Eviction::Group::FindCut() {
  if (to_forget == 0) return;
  const auto last = ranks.begin() + static_cast<ptrdiff_t>(to_forget - 1);
  std::ranges::nth_element(ranks, last);
  cut = *last;
  tied = std::ranges::count(ranks, cut);
  tied_to_forget = std::count(ranks.begin(), last + 1, cut);
}

bool Eviction::Keeps(const TableEntry& entry) {
  if (entry.IsFresh(now_)) return false;
  Group& group = groups_[GroupOf(entry)];
  const uint64_t rank = RankOf(entry, now_);
  if (rank != group.cut) return rank > group.cut;
  // Equal buckets go at even steps. Entries are in order of hash, so taking the first ones would
  // leave the rest crowded into one end of the table.
  group.tied_owed += group.tied_to_forget;
  if (group.tied_owed < group.tied) return true;
  group.tied_owed -= group.tied;
  return false;
}

}  // namespace penstock
