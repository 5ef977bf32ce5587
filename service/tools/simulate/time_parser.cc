#include "service/tools/simulate/time_parser.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "service/algorithms/wide.h"
#include "service/base/clock.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

using std::chrono::days;
using std::chrono::seconds;

constexpr Micros kEarliest = seconds(946'684'800);
constexpr Micros kLatest = seconds(7'258'118'400);
constexpr Micros kSpreadsheetEpoch = days(-25'569);
constexpr int64_t kBillion = 1'000'000'000;

bool IsPlausible(Wide micros) { return micros >= kEarliest.count() && micros < kLatest.count(); }

size_t CountDigits(std::string_view text) {
  return static_cast<size_t>(std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin());
}

// Takes ".5" or ",5" off the front of `text`, and returns its digits.
std::string_view ConsumeFraction(std::string_view& text) {
  if (!text.starts_with('.') && !text.starts_with(',')) return {};
  const std::string_view digits = text.substr(1, CountDigits(text.substr(1)));
  text.remove_prefix(1 + digits.size());
  return digits;
}

// Rounded down.
int64_t FractionOf(std::string_view digits, int64_t unit) {
  constexpr size_t kMostDigits = 15;
  int64_t value = 0;
  int64_t scale = 1;
  for (const char digit : digits.substr(0, kMostDigits)) {
    value = (value * 10) + (digit - '0');
    scale *= 10;
  }
  return static_cast<int64_t>(DivideDown(Wide{value} * unit, scale));
}

// Where ":SS" begins, or npos. nginx puts a colon between the date and the hour too.
size_t FindSeconds(std::string_view text) {
  const auto is_field = [text](size_t at) {
    return at + 2 < text.size() && text[at] == ':' && absl::ascii_isdigit(text[at + 1]) &&
           absl::ascii_isdigit(text[at + 2]);
  };
  size_t at = text.find(':');
  if (at == std::string_view::npos || !is_field(at) || !is_field(at + 3)) {
    return std::string_view::npos;
  }
  while (is_field(at + 3)) at += 3;
  return at;
}

std::optional<Micros> ParseAs(std::initializer_list<std::string_view> dates,
                              std::string_view text) {
  static constexpr std::array<std::string_view, 8> kClocks = {
      "%ET%H:%M %Ez", " %H:%M", ":%H:%M %Ez", "%ET%H:%M", " %H:%M %Ez", " %I:%M %p", ":%H:%M", ""};
  for (const std::string_view date : dates) {
    for (const std::string_view clock : kClocks) {
      absl::Time time;
      if (absl::ParseTime(absl::StrCat(date, clock), text, &time, nullptr) &&
          IsPlausible(absl::ToUnixMicros(time))) {
        return Micros(absl::ToUnixMicros(time));
      }
    }
  }
  return std::nullopt;
}

absl::Status NotATime(std::string_view text) {
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not a time such as 2027-01-31T09:30:00Z"));
}

absl::Status Ambiguous(std::string_view text, std::string_view meanings, std::string_view options) {
  return absl::FailedPreconditionError(
      absl::StrCat(Quoted(text), " could ", meanings, "\nSay which with --time-format ", options));
}

}  // namespace

absl::StatusOr<Micros> TimeParser::Parse(std::string_view text) {
  const std::string_view whole = text.substr(0, CountDigits(text));
  std::string_view rest = text.substr(whole.size());
  if (const std::string_view fraction = ConsumeFraction(rest); !whole.empty() && rest.empty()) {
    return ParseNumber(text, whole, fraction);
  }

  const size_t at = std::min(FindSeconds(text), text.size());
  const std::string_view before = text.substr(0, at);
  std::string_view after = text.substr(at);
  Micros within_minute{};
  if (!after.empty()) {
    within_minute = seconds(((after[1] - '0') * 10) + (after[2] - '0'));
    // 60 is a leap second.
    if (within_minute > seconds(60)) return NotATime(text);
    after.remove_prefix(3);
    within_minute += Micros(FractionOf(ConsumeFraction(after), Micros(seconds(1)).count()));
  }
  if (!minute_ || minute_text_.size() != before.size() + after.size() ||
      !minute_text_.starts_with(before) || !minute_text_.ends_with(after)) {
    minute_.reset();
    minute_text_.assign(before).append(after);
    const absl::StatusOr<Micros> minute = ParseMinute(minute_text_, text);
    if (!minute.ok()) return minute;
    minute_ = *minute;
  }
  return *minute_ + within_minute;
}

absl::StatusOr<Micros> TimeParser::ParseNumber(std::string_view text, std::string_view whole,
                                               std::string_view fraction) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(whole, &number)) return NotATime(text);
  const auto micros = [&](int64_t unit_nanos) {
    return DivideDown((Wide{number} * unit_nanos) + FractionOf(fraction, unit_nanos), 1000);
  };
  const auto checked = [text](Wide time) -> absl::StatusOr<Micros> {
    if (!IsPlausible(time)) return NotATime(text);
    return Micros(static_cast<int64_t>(time));
  };

  // A spreadsheet keeps a time to about a microsecond, and shows it to the millisecond.
  const auto as_spreadsheet = [&] {
    return (DivideDown(micros(86'400 * kBillion) + 500, 1000) * 1000) + kSpreadsheetEpoch.count();
  };
  if (format_ == TimeFormat::kSpreadsheet) return checked(as_spreadsheet());
  // Within the years that we take, the size of a Unix time tells its unit.
  for (int64_t unit_nanos = kBillion; unit_nanos > 0; unit_nanos /= 1000) {
    if (format_ == TimeFormat::kMilliseconds && unit_nanos == kBillion) continue;
    if (const Wide time = micros(unit_nanos); IsPlausible(time)) return checked(time);
  }
  if (format_ == TimeFormat::kAuto) {
    if (IsPlausible(as_spreadsheet())) {
      return Ambiguous(text, "be seconds or a spreadsheet's date", "seconds or spreadsheet.");
    }
    format_ = TimeFormat::kSeconds;
  }
  // A bare number among dates is more likely a slip than a time.
  if (minute_) return NotATime(text);
  return checked(ManualClock::kDefaultStart.count() +
                 micros(format_ == TimeFormat::kMilliseconds ? kBillion / 1000 : kBillion));
}

absl::StatusOr<Micros> TimeParser::ParseMinute(std::string_view minute, std::string_view text) {
  constexpr size_t kLongestDate = 64;
  if (minute.size() > kLongestDate) return NotATime(text);
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToUpper(minute),
                          {{",", " "}, {"UTC", ""}, {"GMT", ""}, {"\u00A0", " "}, {"\u202F", " "}});
  if (const std::optional<Micros> time =
          ParseAs({"%Y-%m-%d", "%d/%b/%Y", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y",
                   "%b %d %Y", "%a %d %b %Y"},
                  plain)) {
    return *time;
  }

  const std::optional<Micros> day_first = ParseAs({"%d/%m/%Y", "%d-%m-%Y"}, plain);
  const std::optional<Micros> month_first = ParseAs({"%m/%d/%Y", "%m-%d-%Y"}, plain);
  if (format_ != TimeFormat::kDayFirst && format_ != TimeFormat::kMonthFirst &&
      day_first != month_first) {
    if (day_first && month_first) {
      return Ambiguous(text, "have the day or the month first", "day-first or month-first.");
    }
    format_ = day_first ? TimeFormat::kDayFirst : TimeFormat::kMonthFirst;
  }
  const std::optional<Micros> time = format_ == TimeFormat::kDayFirst ? day_first : month_first;
  if (!time) return NotATime(text);
  return *time;
}

}  // namespace penstock
