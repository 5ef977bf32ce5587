#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/log/die_if_null.h"
#include "service/algorithms/limit.h"
#include "service/base/digest.h"
#include "service/base/time.h"
#include "service/rules/address.h"
#include "service/rules/call.h"

namespace penstock {

class KeyTable;

// An operator's change to one key, workspace or range of addresses, which beats every other source.
struct Override {
  enum class Kind : uint8_t { kPlan, kLimits, kBan, kNamedLimits, kAnchor, kExempt };

  Kind kind = Kind::kBan;
  // kPlan only. If the policy no longer has it, the override has no effect.
  std::string plan;
  // kLimits only: in place of the plan's. Empty means unlimited.
  std::vector<Limit> limits;
  // kNamedLimits only: in place of the plan's limits of those names.
  std::vector<NamedLimit> named_limits;
  // kAnchor only.
  BillingAnchor anchor;
  // On the wall clock.
  Micros expires_at = kNever;
  std::string reason;
};

// Overrides by `Key`, with as much of a map's interface as is used. A copy shares its shards with
// the original until they change, so publishing one change does not copy them all.
template <typename Key, typename View = Key>
class OverrideMap {
 public:
  using value_type = std::pair<const Key, Override>;

  // Returns the key's entry, or end() if it has none.
  const value_type* find(const View& key) const {
    const Shard* shard = empty() ? nullptr : shards_[ShardOf(key)].get();
    if (shard == nullptr) return end();
    const auto found = shard->find(key);
    return found == shard->end() ? end() : &*found;
  }
  static const value_type* end() { return nullptr; }
  const Override& at(const View& key) const { return ABSL_DIE_IF_NULL(find(key))->second; }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // While a copy is changed, the original must be kept, and no other thread may use the copy.
  Override& operator[](const View& key) {
    const auto [entry, is_new] = OwnShard(key).try_emplace(key);
    size_ += is_new ? 1 : 0;
    return entry->second;
  }
  void erase(const View& key) { size_ -= OwnShard(key).erase(key); }

 private:
  using Shard = absl::flat_hash_map<Key, Override>;
  static constexpr size_t kShards = 256;

  static size_t ShardOf(const Digest& key) { return key.low % kShards; }
  // The middle of the hash, because the shard's own table uses both ends.
  static size_t ShardOf(const auto& key) { return (absl::HashOf(key) >> 32) % kShards; }

  Shard& OwnShard(const View& key) {
    std::shared_ptr<Shard>& shard = shards_[ShardOf(key)];
    if (shard.use_count() != 1) shard = std::make_shared<Shard>(shard ? *shard : Shard());
    return *shard;
  }

  size_t size_ = 0;
  std::array<std::shared_ptr<Shard>, kShards> shards_;
};

// What operators have said of one domain while it runs. As a map, it is the overrides of keys.
struct KeyOverrides : OverrideMap<Digest> {
  bool has_nothing() const {
    return empty() && workspaces.empty() && networks.empty() && table == nullptr;
  }

  // Null if it has no keys.
  std::shared_ptr<const KeyTable> table;
  // How many of `networks` have each prefix length, the longest first.
  std::map<int, size_t, std::greater<>> network_lengths;
  OverrideMap<Network> networks;
  OverrideMap<std::string, std::string_view> workspaces;
};

// By domain. Immutable once published.
using Overrides = absl::flat_hash_map<std::string, KeyOverrides>;

}  // namespace penstock
