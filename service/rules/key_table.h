#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/algorithms/schedule.h"
#include "service/base/digest.h"
#include "service/rules/key_page.h"

namespace penstock {

// The keys of one domain that were listed through the admin service. Immutable; any thread may use
// it. A changed table shares all other pages with the original.
//
// A key takes 25 bytes and its texts, and 4 more with an anchor. A workspace with an anchor takes
// 16.
class KeyTable {
 public:
  // By page number. Null empties the page.
  using Pages = std::map<size_t, std::shared_ptr<const KeyPage>>;

  // How many keys of a workspace have one anchor.
  struct AnchorUse {
    // A hash of the name, which differs from process to process.
    uint64_t workspace = 0;
    BillingAnchor anchor;
    int32_t keys = 0;
  };

  // Returns this table with `pages` in place of its own.
  std::shared_ptr<const KeyTable> With(const Pages& pages) const;

  // The row points into the table, and has no stamp.
  std::optional<KeyRow> Find(const Digest& key) const {
    return indexes_[KeyPage::NumberOf(key)].Find(key);
  }

  // Returns the anchors that the workspace's keys have, in an order that all instances share. There
  // are several only if two instances were given different ones at the same moment.
  std::span<const AnchorUse> AnchorsOf(std::string_view workspace) const;

  // Visits the keys in a fixed order, from the one that follows `after`, until `visit` says false.
  void ForEach(absl::FunctionRef<bool(const KeyRow&)> visit,
               const std::optional<Digest>& after = std::nullopt) const;

  // May be null.
  const std::shared_ptr<const KeyPage>& page(size_t number) const { return pages_[number]; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kAnchorShards = 1024;

  void CountAnchors(std::vector<AnchorUse> changes);

  std::array<KeyPage::Index, KeyPage::kPages> indexes_;
  std::array<std::shared_ptr<const KeyPage>, KeyPage::kPages> pages_;
  // Each shard is sorted, or null.
  std::array<std::shared_ptr<const std::vector<AnchorUse>>, kAnchorShards> anchors_;
  size_t size_ = 0;
};

}  // namespace penstock
