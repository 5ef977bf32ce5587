#include "service/rules/key_page.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <tuple>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/base/prefetch.h"

namespace penstock {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kHeadBytes = 2 * sizeof(int64_t);
constexpr size_t kMostBytes = size_t{1} << 24;

constexpr uint8_t kHasAnchor = 1;
constexpr uint8_t kHasStamp = 2;

// What follows a row's digest.
struct Shape {
  uint8_t flags;
  uint8_t plan;
  uint8_t workspace;
  uint8_t label;

  size_t row_bytes() const {
    return sizeof(Digest) + sizeof(Shape) + plan + workspace + label +
           ((flags & kHasAnchor) != 0 ? sizeof(uint32_t) : 0) +
           ((flags & kHasStamp) != 0 ? sizeof(int64_t) : 0);
  }
};

Shape ShapeOf(const KeyRow& row, int64_t base) {
  return {.flags = static_cast<uint8_t>((row.anchor.empty() ? 0 : kHasAnchor) |
                                        (row.stamp == base ? 0 : kHasStamp)),
          .plan = static_cast<uint8_t>(row.plan.size()),
          .workspace = static_cast<uint8_t>(row.workspace.size()),
          .label = static_cast<uint8_t>(row.label.size())};
}

template <typename Value>
Value Peek(const char* at) {
  Value value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <typename Value>
Value Take(const char*& at) {
  return Peek<Value>(std::exchange(at, at + sizeof(Value)));
}

template <typename Value>
void Put(const Value& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

KeyRow TakeRow(const char*& at, int64_t base) {
  KeyRow row = {.key = Take<Digest>(at)};
  const auto shape = Take<Shape>(at);
  const auto text = [&at](size_t size) {
    return std::string_view(std::exchange(at, at + size), size);
  };
  row.plan = text(shape.plan);
  row.workspace = text(shape.workspace);
  row.label = text(shape.label);
  if ((shape.flags & kHasAnchor) != 0) row.anchor.code = Take<uint32_t>(at);
  row.stamp = (shape.flags & kHasStamp) != 0 ? Take<int64_t>(at) : base;
  return row;
}

// The hash's top 12 bits chose the page. The next 32 choose the slot, and the next 8 are the tag.
size_t FirstSlot(uint64_t hash, size_t slots) {
  return (static_cast<uint32_t>(hash >> 20) * uint64_t{slots}) >> 32;
}
uint8_t TagOf(uint64_t hash) { return static_cast<uint8_t>(hash >> 12); }
size_t EighthOf(const Digest& key) { return key.high >> 61; }
size_t NextSlot(size_t slot, size_t slots) { return slot + 1 == slots ? 0 : slot + 1; }

}  // namespace

// Digests are evenly spread, so a row's place can be guessed to within a few rows. Its cache miss
// then overlaps that of its slot.
void KeyPage::Index::PrefetchRow(const Digest& key) const {
  constexpr size_t kReach = size_t{5} * ABSL_CACHELINE_SIZE;
  const size_t begin = landmarks_[EighthOf(key)];
  const size_t end = landmarks_[EighthOf(key) + 1];
  const size_t guess = begin + (((end - begin) * (key.high << 3 >> 48)) >> 16);
  for (size_t at = std::max(guess, begin + kReach) - kReach; at <= std::min(guess + kReach, end);
       at += ABSL_CACHELINE_SIZE) {
    absl::PrefetchToLocalCache(bytes_ + at);
  }
}

std::optional<KeyRow> KeyPage::Index::Find(const Digest& key) const {
  if (slots_.empty()) return std::nullopt;
  const uint64_t hash = HashOf(key);
  absl::PrefetchToLocalCache(&slots_[FirstSlot(hash, slots_.size())]);
  PrefetchRow(key);
  for (size_t at = FirstSlot(hash, slots_.size()); slots_[at] != 0;
       at = NextSlot(at, slots_.size())) {
    const char* row = bytes_ + (slots_[at] >> 8);
    if (static_cast<uint8_t>(slots_[at]) == TagOf(hash) && Peek<Digest>(row) == key) {
      return TakeRow(row, /*base=*/0);
    }
  }
  return std::nullopt;
}

std::string KeyPage::Encode(std::span<const KeyRow> rows, int64_t floor) {
  // The oldest stamp is that of the import, which most rows share.
  const int64_t base = rows.empty() ? 0 : std::ranges::min(rows, {}, &KeyRow::stamp).stamp;
  size_t size = kHeadBytes;
  for (const KeyRow& row : rows) size += ShapeOf(row, base).row_bytes();
  std::string bytes;
  bytes.reserve(size);
  Put(floor, bytes);
  Put(base, bytes);
  for (const KeyRow& row : rows) {
    Put(row.key, bytes);
    Put(ShapeOf(row, base), bytes);
    bytes.append(row.plan).append(row.workspace).append(row.label);
    if (!row.anchor.empty()) Put(row.anchor.code, bytes);
    if (row.stamp != base) Put(row.stamp, bytes);
  }
  return bytes;
}

std::shared_ptr<const KeyPage> KeyPage::Decode(SharedText bytes) {
  auto page = std::make_shared<KeyPage>(std::move(bytes));
  const std::string_view all = page->bytes_;
  if (all.size() < kHeadBytes || all.size() >= kMostBytes) return nullptr;

  std::vector<uint32_t> offsets;
  std::optional<Digest> previous;
  page->landmarks_.fill(kHeadBytes);
  for (size_t at = kHeadBytes; at < all.size();) {
    if (all.size() - at < sizeof(Digest) + sizeof(Shape)) return nullptr;
    const auto key = Peek<Digest>(&all[at]);
    const auto shape = Peek<Shape>(&all[at + sizeof(Digest)]);
    if (all.size() - at < shape.row_bytes() || key <= previous) return nullptr;
    if (shape.plan > 0) offsets.push_back(static_cast<uint32_t>(at));
    page->anchors_workspaces_ |= shape.workspace > 0 && (shape.flags & kHasAnchor) != 0;
    previous = key;
    at += shape.row_bytes();
    std::ranges::fill(std::span(page->landmarks_).subspan(EighthOf(key) + 1), at);
  }

  page->size_ = offsets.size();
  std::vector<uint32_t>& slots = page->slots_;
  slots.resize(offsets.size() + (offsets.size() / 3) + 1);
  for (const uint32_t offset : offsets) {
    const uint64_t hash = HashOf(Peek<Digest>(&all[offset]));
    size_t at = FirstSlot(hash, slots.size());
    while (slots[at] != 0) at = NextSlot(at, slots.size());
    slots[at] = (offset << 8) | TagOf(hash);
  }
  return page;
}

std::shared_ptr<const KeyPage> KeyPage::Join(const KeyPage& a, const KeyPage& b) {
  const int64_t floor = std::max(a.floor(), b.floor());
  std::vector<KeyRow> rows = a.Rows();
  std::ranges::copy(b.Rows(), std::back_inserter(rows));
  std::erase_if(rows, [floor](const KeyRow& row) { return row.stamp < floor; });
  // The content settles a tie of stamps, so that all instances agree.
  const auto rank = [](const KeyRow& row) {
    return std::tie(row.stamp, row.plan, row.workspace, row.label, row.anchor.code);
  };
  std::ranges::sort(rows, [&rank](const KeyRow& x, const KeyRow& y) {
    return x.key != y.key ? x.key < y.key : rank(x) > rank(y);
  });
  rows.erase(std::ranges::unique(rows, {}, &KeyRow::key).begin(), rows.end());
  return Decode(Encode(rows, floor));
}

KeyPage::Index KeyPage::index() const {
  Index index;
  index.bytes_ = bytes_.view().data();
  index.slots_ = slots_;
  index.landmarks_ = landmarks_;
  return index;
}

std::vector<KeyRow> KeyPage::Rows() const {
  const std::string_view all = bytes_;
  const auto base = Peek<int64_t>(&all[sizeof(int64_t)]);
  std::vector<KeyRow> rows;
  rows.reserve(size_);
  for (const char* at = all.data() + kHeadBytes; at != all.data() + all.size();) {
    rows.push_back(TakeRow(at, base));
  }
  return rows;
}

int64_t KeyPage::floor() const { return Peek<int64_t>(&bytes_.view().front()); }

}  // namespace penstock
