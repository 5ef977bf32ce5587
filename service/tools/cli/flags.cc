#include "service/tools/cli/flags.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "service/rules/limit_syntax.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

absl::Status NotA(std::string_view expected, std::string_view text) {
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not ", expected));
}

// The suffixes mean what they mean to Kubernetes: M is a million, and Mi is 2^20.
absl::StatusOr<size_t> ParseSize(std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kMaxBytes = 1e15;
  const std::string lower = absl::AsciiStrToLower(text);
  std::string_view digits = absl::StripSuffix(lower, "b");
  const double base = absl::ConsumeSuffix(&digits, "i") ? 1024 : 1000;
  double unit = 1;
  if (const size_t prefix = digits.empty() ? std::string_view::npos : kPrefixes.find(digits.back());
      prefix != std::string_view::npos) {
    unit = std::pow(base, prefix + 1);
    digits.remove_suffix(1);
  }
  double number = 0;
  if (absl::SimpleAtod(digits, &number) && number * unit >= 1 && number * unit <= kMaxBytes) {
    return static_cast<size_t>(number * unit);
  }
  return NotA("a size such as 256MiB or 2GiB", text);
}

}  // namespace

absl::StatusOr<NamedValue> ParseNamedValue(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) return NotA("of the form name=value", text);
  return NamedValue(text.substr(0, equals), text.substr(equals + 1));
}

void Flags::Add(Flag flag, Reader read, std::string default_text) {
  flag.from_environment |= from_environment_;
  entries_.push_back({.flag = std::move(flag),
                      .group = group_,
                      .default_text = std::move(default_text),
                      .read = std::move(read)});
}

void Flags::Switch(Flag flag, bool& target) {
  Add(std::move(flag), [&target](std::string_view text) {
    return absl::SimpleAtob(text, &target) ? absl::OkStatus() : NotA("true or false", text);
  });
}

void Flags::Text(Flag flag, std::string& target) {
  Add(
      std::move(flag),
      [&target](std::string_view text) {
        target = text;
        return absl::OkStatus();
      },
      target);
}

void Flags::Texts(Flag flag, std::vector<std::string>& target) {
  flag.repeated = true;
  Add(std::move(flag), [&target](std::string_view text) {
    target.emplace_back(text);
    return absl::OkStatus();
  });
}

void Flags::NamedValues(Flag flag, std::vector<NamedValue>& target) {
  flag.repeated = true;
  Add(std::move(flag), [&target](std::string_view text) {
    const absl::StatusOr<NamedValue> named = ParseNamedValue(text);
    if (named.ok()) target.push_back(*named);
    return named.status();
  });
}

void Flags::Duration(Flag flag, Micros& target) {
  flag.value = "DURATION";
  Parsed(std::move(flag), target, ParseDuration,
         target > Micros::zero() ? FormatDuration(target) : "");
}

void Flags::Size(Flag flag, size_t& target) {
  flag.value = "SIZE";
  Parsed(std::move(flag), target, ParseSize, absl::StrCat(target >> 20, "MiB"));
}

absl::StatusOr<int64_t> Flags::ParseNumber(std::string_view text, int64_t min, int64_t max) {
  const absl::StatusOr<int64_t> number = ParseCount(text);
  if (number.ok() && *number >= min && *number <= max) return number;
  return NotA(absl::StrCat("a whole number from ", Grouped(min), " to ", Grouped(max)), text);
}

void Flags::AddChoice(Flag flag, std::vector<std::string_view> names,
                      std::function<void(size_t)> choose, std::string default_text) {
  flag.value = absl::StrJoin(names, "|");
  Add(
      std::move(flag),
      [names = std::move(names), choose = std::move(choose)](std::string_view text) {
        const auto found = std::ranges::find_if(
            names, [text](std::string_view name) { return absl::EqualsIgnoreCase(name, text); });
        if (found == names.end()) {
          return NotA(absl::StrCat("one of ", absl::StrJoin(names, ", ")), text);
        }
        choose(static_cast<size_t>(found - names.begin()));
        return absl::OkStatus();
      },
      std::move(default_text));
}

}  // namespace penstock
