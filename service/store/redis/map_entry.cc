#include "service/store/redis/map_entry.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

constexpr size_t kStampDigits = 16;
// Lua's numbers are exact to 2^53, a little above this.
constexpr int64_t kMaxStamp = 9'000'000'000'000'000;

}  // namespace

std::optional<MapEntry> MapEntry::Decode(std::string_view text) {
  MapEntry entry;
  if (text.size() <= kStampDigits ||
      !absl::SimpleAtoi(text.substr(0, kStampDigits), &entry.stamp) || entry.stamp < 0 ||
      entry.stamp > kMaxStamp) {
    return std::nullopt;
  }
  if (text[kStampDigits] == '+') entry.value = std::string(text.substr(kStampDigits + 1));
  if (!entry.value && text.substr(kStampDigits) != "-") return std::nullopt;
  return entry;
}

std::string MapEntry::Encode() const {
  return absl::StrCat(absl::Dec(stamp, absl::kZeroPad16), value ? "+" : "-",
                      value ? value->view() : "");
}

}  // namespace penstock
