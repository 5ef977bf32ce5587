#include "service/rules/limit_syntax.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/algorithms/time_zones.h"
#include "service/rules/billing_anchor.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

struct Unit {
  std::string_view name;
  // What FormatDuration writes, if it uses the unit.
  std::string_view symbol;
  std::array<std::string_view, 2> abbreviations;
  Micros length;
  Calendar calendar = Calendar::kNone;
};

constexpr std::array<Unit, 9> kUnits = {{
    {"year", "", {"y", "yr"}, std::chrono::days(365), Calendar::kYear},
    {"month", "", {"mo", "mon"}, std::chrono::days(30), Calendar::kMonth},
    {"week", "", {"w", "wk"}, std::chrono::days(7), Calendar::kWeek},
    {"day", "d", {"d", "d"}, std::chrono::days(1)},
    {"hour", "h", {"h", "hr"}, std::chrono::hours(1)},
    {"minute", "m", {"m", "min"}, std::chrono::minutes(1)},
    {"second", "s", {"s", "sec"}, std::chrono::seconds(1)},
    {"millisecond", "ms", {"ms", "msec"}, std::chrono::milliseconds(1)},
    {"microsecond", "us", {"us", "usec"}, Micros(1)},
}};

// In the order of Algorithm.
constexpr std::array<std::string_view, 6> kAlgorithmNames = {"token_bucket", "fixed_window",
                                                             "sliding_log",  "sliding_counter",
                                                             "leaky_bucket", "concurrency"};

// Far above any period, and far enough below the range of Micros to add to now.
constexpr Micros kLongestDuration = std::chrono::days(365 * 1000);

struct Period {
  Micros length{};
  Calendar calendar = Calendar::kNone;
};

absl::StatusOr<const Unit*> FindUnit(std::string_view written) {
  if (written == "M") {
    return absl::InvalidArgumentError("'M' could be 'minute' or 'month'");
  }
  const std::string word = absl::AsciiStrToLower(written);
  const std::string_view singular = word.size() > 2 ? absl::StripSuffix(word, "s") : word;
  std::vector<std::string_view> names;
  for (const Unit& unit : kUnits) {
    if (singular == unit.name || singular == unit.abbreviations[0] ||
        singular == unit.abbreviations[1]) {
      return &unit;
    }
    names.push_back(unit.name);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown unit ", Quoted(written), SpellingHint(word, names)));
}

// Removes and returns the leading bytes that `belongs` accepts.
template <typename Predicate>
std::string_view Take(std::string_view& text, Predicate belongs) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, belongs));
  text = absl::StripLeadingAsciiWhitespace(text.substr(taken.size()));
  return taken;
}

// `number` times `unit`, if that is a whole number of microseconds in range.
std::optional<Micros> Scale(std::string_view number, Micros unit) {
  constexpr size_t kMostDecimals = 9;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(number, absl::MaxSplits('.', 1));
  const auto digits = ParseCount(absl::StrCat(parts.first, parts.second));
  if (!digits.ok() || parts.second.size() > kMostDecimals) return std::nullopt;
  absl::int128 micros = absl::int128(*digits) * unit.count();
  for (size_t i = 0; i < parts.second.size(); ++i) {
    if (micros % 10 != 0) return std::nullopt;
    micros /= 10;
  }
  if (micros > kLongestDuration.count()) return std::nullopt;
  return Micros(static_cast<int64_t>(micros));
}

absl::StatusOr<Period> ParsePeriod(std::string_view text) {
  const auto malformed = [text] {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is not a duration such as 500ms, 10s, 15m or 1h30m"));
  };
  std::string_view rest = absl::StripAsciiWhitespace(text);
  if (rest == "0") return Period{};
  Period period;
  bool first = true;
  do {
    const std::string_view number =
        Take(rest, [](char c) { return absl::ascii_isdigit(c) || c == '.' || c == '_'; });
    const std::string_view word = Take(rest, [](char c) { return absl::ascii_isalpha(c); });
    const bool alone = first && rest.empty();
    if (word.empty() || (number.empty() && !alone)) return malformed();
    const absl::StatusOr<const Unit*> unit = FindUnit(word);
    if (!unit.ok()) return unit.status();
    const auto length = Scale(number.empty() ? "1" : number, (*unit)->length);
    if (!length || period.length + *length > kLongestDuration) {
      return malformed();
    }
    period.length += *length;
    if (alone && *length == (*unit)->length) {
      period.calendar = (*unit)->calendar;
    }
    first = false;
  } while (!rest.empty());
  return period;
}

}  // namespace

absl::StatusOr<int64_t> ParseCount(std::string_view text) {
  const std::string digits = absl::StrReplaceAll(absl::StripAsciiWhitespace(text), {{"_", ""}});
  const auto is_digit = [](char c) { return absl::ascii_isdigit(c); };
  if (digits.empty() || !std::ranges::all_of(digits, is_digit)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is not a whole number such as 600 or 10_000"));
  }
  int64_t count = 0;
  if (!absl::SimpleAtoi(digits, &count)) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is too large"));
  }
  return count;
}

absl::StatusOr<Micros> ParseDuration(std::string_view text) {
  const absl::StatusOr<Period> period = ParsePeriod(text);
  if (!period.ok()) return period.status();
  return period->length;
}

Algorithm DefaultAlgorithm(const Limit& limit) {
  const bool has_burst = limit.burst != 0 || limit.burst_window != Micros::zero();
  return limit.period >= std::chrono::days(1) && !has_burst ? Algorithm::kFixedWindow
                                                            : Algorithm::kTokenBucket;
}

absl::StatusOr<Limit> ParseLimit(std::string_view text, std::optional<Algorithm> algorithm) {
  std::string_view separator = "/";
  size_t at = text.find(separator);
  if (at == std::string_view::npos) {
    separator = " per ";
    at = absl::AsciiStrToLower(text).find(separator);
  }
  if (at == std::string_view::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is not a limit such as 600/minute or 300/15m"));
  }
  const absl::StatusOr<int64_t> count = ParseCount(text.substr(0, at));
  if (!count.ok()) return count.status();
  const auto period = ParsePeriod(text.substr(at + separator.size()));
  if (!period.ok()) return period.status();
  Limit limit = {.count = *count, .period = period->length};
  limit.algorithm = algorithm.value_or(DefaultAlgorithm(limit));
  if (limit.algorithm == Algorithm::kFixedWindow) limit.calendar = period->calendar;
  return limit;
}

absl::StatusOr<Algorithm> ParseAlgorithm(std::string_view text) {
  const std::string name = absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), {{"-", "_"}, {" ", "_"}});
  const auto names = std::span(kAlgorithmNames).first(static_cast<size_t>(Algorithm::kConcurrency));
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown algorithm ", Quoted(text), SpellingHint(name, names)));
  }
  return static_cast<Algorithm>(found - names.begin());
}

std::string_view AlgorithmName(Algorithm algorithm) {
  return kAlgorithmNames.at(static_cast<size_t>(algorithm));
}

std::string FormatDuration(Micros span) {
  for (const Unit& unit : kUnits) {
    if (!unit.symbol.empty() && span != Micros::zero() && span % unit.length == Micros::zero()) {
      return absl::StrCat(span / unit.length, unit.symbol);
    }
  }
  return "0s";
}

std::string FormatRate(const Limit& limit) {
  if (IsSlot(limit)) {
    return absl::StrCat(limit.count, " at once");
  }
  for (const Unit& unit : kUnits) {
    // For a fixed window, "month" would claim the calendar's.
    if (unit.length == limit.period &&
        (limit.algorithm != Algorithm::kFixedWindow || unit.calendar == limit.calendar)) {
      return absl::StrCat(limit.count, "/", unit.name);
    }
  }
  return absl::StrCat(limit.count, "/", FormatDuration(limit.period));
}

std::string DescribeLimit(const Limit& limit) {
  std::string text = FormatRate(limit);
  if (IsSlot(limit)) {
    return absl::StrCat(text, ", lease ", FormatDuration(limit.period));
  }
  const Limit defaults;
  if (limit.algorithm != DefaultAlgorithm(limit)) {
    absl::StrAppend(&text, ", ", AlgorithmName(limit.algorithm));
  }
  if (limit.burst != defaults.burst) {
    absl::StrAppend(&text, ", burst ", limit.burst);
  }
  if (limit.burst_window != defaults.burst_window) {
    absl::StrAppend(&text, ", burst_window ", FormatDuration(limit.burst_window));
  }
  if (limit.slots != defaults.slots) {
    absl::StrAppend(&text, ", slots ", limit.slots);
  }
  if (limit.queue != defaults.queue) {
    absl::StrAppend(&text, ", queue ", limit.queue);
  }
  if (limit.schedule.zone != ZoneId::kUtc) {
    absl::StrAppend(&text, ", timezone ", ZoneName(limit.schedule.zone));
  }
  if (!limit.schedule.anchor.empty()) {
    absl::StrAppend(&text, ", billing_anchor ", FormatBillingAnchor(limit.schedule.anchor));
  }
  return text;
}

std::string DescribeLimits(std::span<const Limit> limits) {
  if (limits.empty()) return "unlimited";
  return absl::StrJoin(limits, " and ", [](std::string* text, const Limit& limit) {
    text->append(DescribeLimit(limit));
  });
}

}  // namespace penstock
