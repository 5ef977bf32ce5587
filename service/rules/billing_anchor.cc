#include "service/rules/billing_anchor.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"

namespace penstock {
namespace {

constexpr absl::CivilSecond kEpoch(1970, 1, 1);

// Removes the start of `text` if it has the shape of `pattern`, in which 0 is any digit.
bool Consume(std::string_view& text, std::string_view pattern) {
  const auto fits = [](char c, char wanted) {
    return wanted == '0' ? absl::ascii_isdigit(c) : absl::ascii_toupper(c) == wanted;
  };
  if (!std::ranges::equal(text.substr(0, pattern.size()), pattern, fits)) return false;
  text.remove_prefix(pattern.size());
  return true;
}

int TwoDigits(std::string_view text, size_t at) {
  return ((text[at] - '0') * 10) + (text[at + 1] - '0');
}

void SkipFraction(std::string_view& text) {
  if (!Consume(text, ".0")) return;
  text.remove_prefix(std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin());
}

std::optional<BillingAnchor> Moment(int64_t seconds) {
  if (seconds < BillingAnchor::kFirstMoment || seconds > UINT32_MAX) return std::nullopt;
  return BillingAnchor{static_cast<uint32_t>(seconds)};
}

// Returns the seconds from the date's midnight in UTC, given all that follows the date.
std::optional<int> ReadTimeOfDay(std::string_view text) {
  const std::string_view time = text;
  if (!Consume(text, "T00:00:00") && !Consume(text, " 00:00:00")) return std::nullopt;
  const int hour = TwoDigits(time, 1);
  const int minute = TwoDigits(time, 4);
  const int second = TwoDigits(time, 7);
  if (hour > 23 || minute > 59 || second > 60) return std::nullopt;
  SkipFraction(text);

  int offset = 0;
  if (const std::string_view zone = text; Consume(text, "+00:00") || Consume(text, "-00:00")) {
    if (TwoDigits(zone, 1) > 23 || TwoDigits(zone, 4) > 59) return std::nullopt;
    offset = ((TwoDigits(zone, 1) * 60) + TwoDigits(zone, 4)) * (zone[0] == '-' ? -1 : 1);
  } else if (!Consume(text, "Z")) {
    return std::nullopt;
  }
  if (!text.empty()) return std::nullopt;
  return (((hour * 60) + minute - offset) * 60) + std::min(second, 59);
}

}  // namespace

std::optional<BillingAnchor> ReadBillingAnchor(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const std::string_view whole = text;
  if (!Consume(text, "0000-00-00")) {
    // A JWT's numbers reach us as doubles: "1801353600.000000" or "1.8013536e+09".
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || !(seconds > 0 && seconds <= UINT32_MAX)) {
      return std::nullopt;
    }
    return Moment(static_cast<int64_t>(seconds));
  }
  const int month = TwoDigits(whole, 5);
  const absl::CivilDay date((TwoDigits(whole, 0) * 100) + TwoDigits(whole, 2), month,
                            TwoDigits(whole, 8));
  // CivilDay carries 30 February into March.
  if (date.month() != month) return std::nullopt;
  const int64_t midnight = absl::CivilSecond(date) - kEpoch;
  if (text.empty()) {
    if (!Moment(midnight)) return std::nullopt;
    return BillingAnchor{static_cast<uint32_t>(date - absl::CivilDay(kEpoch))};
  }
  const std::optional<int> time = ReadTimeOfDay(text);
  return time ? Moment(midnight + *time) : std::nullopt;
}

absl::StatusOr<BillingAnchor> ParseBillingAnchor(std::string_view text) {
  if (const std::optional<BillingAnchor> anchor = ReadBillingAnchor(text)) return *anchor;
  return absl::InvalidArgumentError(
      "billing_anchor must be a date (2027-01-31), an RFC 3339 time (2027-01-31T09:30:00Z) or Unix "
      "seconds (1801387800), in the years 1974 to 2105");
}

std::string FormatBillingAnchor(BillingAnchor anchor) {
  if (anchor.empty()) return "";
  if (anchor.is_date()) return absl::FormatCivilTime(absl::CivilDay(kEpoch) + anchor.code);
  return absl::FormatCivilTime(kEpoch + anchor.code) + "Z";
}

}  // namespace penstock
