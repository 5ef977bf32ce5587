#include "service/tools/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8_validity.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"

namespace penstock {
namespace {

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

// `character` is one code point in UTF-8, which sorts as the code points do.
bool IsControl(std::string_view character) {
  const auto within = [character](std::string_view first, std::string_view last) {
    return first <= character && character <= last;
  };
  // U+2028 to U+202E and U+2066 to U+2069 break lines or change the direction of text.
  return character < " " || within("\x7F", "\xC2\x9F") ||
         (character.size() == 3 && character[0] == '\xE2' &&
          ((character[1] == '\x80' && character[2] >= '\xA8' && character[2] <= '\xAE') ||
           (character[1] == '\x81' && character[2] >= '\xA6' && character[2] <= '\xA9')));
}

size_t Width(std::string_view text) {
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, IsContinuation));
}

bool UsesColour() {
  const char* no_colour = std::getenv("NO_COLOR");
  return isatty(STDOUT_FILENO) == 1 && (no_colour == nullptr || *no_colour == '\0');
}

}  // namespace

std::string Printable(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  std::string printable;
  while (!text.empty()) {
    const size_t valid = utf8_range::SpanStructurallyValid(text.substr(0, kLongestCharacter));
    size_t size = 1;
    while (size < valid && IsContinuation(text[size])) ++size;
    const std::string_view character = text.substr(0, size);
    if (valid == 0 || IsControl(character)) {
      for (const char byte : character) {
        absl::StrAppendFormat(&printable, "\\x%02x", static_cast<unsigned char>(byte));
      }
    } else {
      printable += character;
    }
    text.remove_prefix(size);
  }
  return printable;
}

std::string Grouped(int64_t number) {
  std::string text = absl::StrCat(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string Counted(int64_t number, std::string_view noun) {
  return absl::StrCat(Grouped(number), " ", noun, number == 1 ? "" : "s");
}

std::string Percent(int64_t part, int64_t whole) {
  if (part == 0) return "0%";
  if (part == whole) return "100%";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (percent < 0.1) return "<0.1%";
  if (percent > 99.9 && part < whole) return ">99.9%";
  return absl::StrFormat("%.1f%%", percent);
}

std::string FormatSpan(Micros span) {
  using std::chrono::milliseconds;
  if (span == kNever) return "never";
  if (span == Micros::zero()) return "0s";
  // Up, so that a wait is never understated.
  milliseconds rest = std::chrono::ceil<milliseconds>(span);
  if (span >= milliseconds(100)) span = rest;
  if (span < std::chrono::seconds(1)) {
    return absl::StrCat(static_cast<double>(span.count()) / 1000, "ms");
  }
  static constexpr std::array<std::pair<milliseconds, std::string_view>, 3> kUnits = {
      {{std::chrono::days(1), "d"}, {std::chrono::hours(1), "h"}, {std::chrono::minutes(1), "m"}}};
  std::vector<std::string> parts;
  for (const auto& [unit, symbol] : kUnits) {
    if (rest >= unit) parts.push_back(absl::StrCat(rest / unit, symbol));
    rest %= unit;
  }
  if (rest > milliseconds::zero()) {
    parts.push_back(absl::StrCat(static_cast<double>(rest.count()) / 1000, "s"));
  }
  return absl::StrJoin(parts, " ");
}

std::string Timestamp(Micros wall) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMicros(wall.count()),
                          absl::UTCTimeZone());
}

std::string Paint(Tone tone, std::string_view text) {
  static constexpr std::array<std::string_view, 6> kCodes = {"", "1", "2", "32", "33", "31"};
  static const bool uses_colour = UsesColour();
  if (tone == Tone::kPlain || !uses_colour) return std::string(text);
  return absl::StrCat("\x1b[", kCodes.at(static_cast<size_t>(tone)), "m", text, "\x1b[0m");
}

size_t TerminalWidth() {
  constexpr size_t kUsualWidth = 80;
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                         : kUsualWidth;
}

void Print(std::string_view text) { absl::PrintF("%s", text); }

void PrintToStderr(std::string_view text) { absl::FPrintF(stderr, "%s", text); }

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<std::string> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back(column.title);
  if (std::ranges::any_of(titles, [](const std::string& title) { return !title.empty(); })) {
    Add(titles, Tone::kFaint);
  }
}

void Table::Add(const std::vector<std::string>& cells, Tone tone) {
  Row& row = rows_.emplace_back(Row{.tone = tone});
  for (const std::string& cell : cells) row.cells.push_back(Printable(cell));
  columns_.resize(std::max(columns_.size(), cells.size()));
}

std::string Table::Render() const {
  std::vector<size_t> widths(columns_.size());
  for (const Row& row : rows_) {
    for (size_t i = 0; i < row.cells.size(); ++i) {
      widths[i] = std::max(widths[i], Width(row.cells[i]));
    }
  }
  std::string text;
  for (const Row& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - Width(row.cells[i]), ' ');
      const bool right = columns_[i].align == Align::kRight;
      absl::StrAppend(&line, "  ", right ? padding : "", row.cells[i], right ? "" : padding);
    }
    absl::StrAppend(&text, Paint(row.tone, absl::StripTrailingAsciiWhitespace(line)), "\n");
  }
  return text;
}

}  // namespace penstock
