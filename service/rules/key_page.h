#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/algorithms/schedule.h"
#include "service/base/digest.h"
#include "service/base/shared_text.h"

namespace penstock {

// What the key table says of one key.
struct KeyRow {
  static constexpr size_t kLongestText = UINT8_MAX;

  Digest key;
  // Empty if the key was deleted. The row stays for a while, so that an older page cannot bring
  // the key back.
  std::string_view plan;
  std::string_view workspace;
  std::string_view label;
  BillingAnchor anchor;
  // Of two rows for one key, the one with the higher stamp counts.
  int64_t stamp = 0;

  bool is_deleted() const { return plan.empty(); }
  bool SaysTheSameAs(const KeyRow& other) const {
    return plan == other.plan && workspace == other.workspace && label == other.label &&
           anchor == other.anchor;
  }
};

// The rows of one part of the key table, which is stored, sent and replaced whole. It reads them in
// place from the stored bytes, so that they are in memory only once. Immutable.
//
// The bytes are two stamps of 8 bytes, the floor and the base, and then the rows in the order of
// their keys. A row is the digest in 16 bytes; a byte each for its flags and the sizes of plan,
// workspace and label; those texts; any anchor in 4 bytes; and its stamp, unless that is the base.
// Numbers are little-endian.
class KeyPage {
  // Where the rows of each eighth of all keys begin, and where the last ends.
  using Landmarks = std::array<uint32_t, 9>;

 public:
  // All that a look-up needs. A table keeps it inline, which spares each call a cache miss.
  class Index {
   public:
    // Returns the key's row without its stamp, unless it is absent or deleted.
    std::optional<KeyRow> Find(const Digest& key) const;

   private:
    friend KeyPage;

    void PrefetchRow(const Digest& key) const;

    const char* bytes_ = nullptr;
    // Open addressing. A slot is a row's offset and 8 bits of its hash, or zero.
    std::span<const uint32_t> slots_;
    Landmarks landmarks_{};
  };

  // The page of a key is stored, so these must never change.
  static constexpr size_t kPages = 4096;
  static size_t NumberOf(const Digest& key) { return HashOf(key) >> 52; }

  // `rows` must be in the order of their keys, with no text above KeyRow::kLongestText.
  static std::string Encode(std::span<const KeyRow> rows, int64_t floor);

  // Returns null unless `bytes` are what Encode gives, and under 16 MiB.
  static std::shared_ptr<const KeyPage> Decode(SharedText bytes);

  // Returns the page that has the latest row of each key, for pages that instances wrote at once.
  // The order of the two makes no difference.
  static std::shared_ptr<const KeyPage> Join(const KeyPage& a, const KeyPage& b);

  explicit KeyPage(SharedText bytes) : bytes_(std::move(bytes)) {}

  // The index lasts as long as the page.
  Index index() const;

  // Returns every row, deleted ones too. They point into the page.
  std::vector<KeyRow> Rows() const;

  // Rows with a stamp below this were replaced.
  int64_t floor() const;
  // How many rows are not deleted, and whether any has both a workspace and an anchor.
  size_t size() const { return size_; }
  bool anchors_workspaces() const { return anchors_workspaces_; }
  const SharedText& bytes() const { return bytes_; }

 private:
  static uint64_t HashOf(const Digest& key) {
    constexpr uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
    return ((key.high * kOdd) ^ key.low) * kOdd;
  }

  SharedText bytes_;
  std::vector<uint32_t> slots_;
  Landmarks landmarks_{};
  size_t size_ = 0;
  bool anchors_workspaces_ = false;
};

}  // namespace penstock
