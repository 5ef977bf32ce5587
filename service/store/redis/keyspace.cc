#include "service/store/redis/keyspace.h"

#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

// Of the keys and of their values. Raise it when either changes.
constexpr std::string_view kFormatVersion = "2:";
constexpr int kSlots = 16384;

// CRC-16/XMODEM, as the cluster specification prescribes.
int SlotOf(std::string_view tag) {
  uint32_t crc = 0;
  for (const unsigned char byte : tag) {
    crc ^= uint32_t{byte} << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
  }
  return static_cast<int>(crc % kSlots);
}

}  // namespace

Keyspace::Keyspace(const RedisConfig& config) {
  if (!config.has_slots()) {
    lanes_.push_back({.prefix = absl::StrCat(config.prefix, kFormatVersion)});
    return;
  }
  // A lane's tag is the lowest number that hashes into its stretch of the slots.
  lanes_.resize(kMaxLanes);
  for (int tag = 0, missing = kMaxLanes; missing > 0; ++tag) {
    const int slot = SlotOf(absl::StrCat(tag));
    Lane& lane = lanes_[slot / (kSlots / kMaxLanes)];
    if (!lane.prefix.empty()) continue;
    lane = {.prefix = absl::StrCat(config.prefix, kFormatVersion, "{", tag, "}"), .slot = slot};
    --missing;
  }
}

}  // namespace penstock
