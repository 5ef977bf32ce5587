#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/log/die_if_null.h"
#include "service/algorithms/limit.h"
#include "service/base/digest.h"
#include "service/base/time.h"

namespace penstock {

// An operator's change to one key, which beats the policy's `keys`.
struct Override {
  enum class Kind : uint8_t { kPlan, kLimits, kBan };

  Kind kind = Kind::kBan;
  // kPlan only. If the policy no longer has it, the override has no effect.
  std::string plan;
  // kLimits only: in place of the plan's. Empty means unlimited.
  std::vector<Limit> limits;
  // On the wall clock.
  Micros expires_at = kNever;
  std::string reason;
};

// The overrides of one domain, with as much of a map's interface as is used. A copy shares its
// shards with the original until they change, so publishing one change does not copy them all.
class KeyOverrides {
 public:
  using value_type = std::pair<const Digest, Override>;

  // Returns the key's entry, or end() if it has none.
  const value_type* find(const Digest& key) const {
    const Shard* shard = shards_[key.low % kShards].get();
    if (shard == nullptr) return end();
    const auto found = shard->find(key);
    return found == shard->end() ? end() : &*found;
  }
  static const value_type* end() { return nullptr; }
  const Override& at(const Digest& key) const { return ABSL_DIE_IF_NULL(find(key))->second; }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // While a copy is changed, the original must be kept, and no other thread may use the copy.
  Override& operator[](const Digest& key) {
    const auto [entry, is_new] = OwnShard(key).try_emplace(key);
    size_ += is_new ? 1 : 0;
    return entry->second;
  }
  void erase(const Digest& key) { size_ -= OwnShard(key).erase(key); }

 private:
  using Shard = absl::flat_hash_map<Digest, Override>;
  static constexpr size_t kShards = 256;

  Shard& OwnShard(const Digest& key) {
    std::shared_ptr<Shard>& shard = shards_[key.low % kShards];
    if (shard.use_count() != 1) shard = std::make_shared<Shard>(shard ? *shard : Shard());
    return *shard;
  }

  std::array<std::shared_ptr<Shard>, kShards> shards_;
  size_t size_ = 0;
};

// By domain. Immutable once published.
using Overrides = absl::flat_hash_map<std::string, KeyOverrides>;

}  // namespace penstock
