#include "service/tools/cli/chart.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

constexpr int64_t kRows = 8;
constexpr std::string_view kAllowed = "█";
constexpr std::string_view kRefused = "░";

std::string Repeat(std::string_view text, size_t times) {
  std::string result;
  for (size_t i = 0; i < times; ++i) result += text;
  return result;
}

// What a bin shows in `row`, which counts from zero at the bottom.
std::string Cell(const Timeline::Bin& bin, int64_t peak, int64_t row, size_t width) {
  const auto rows = [peak](int64_t calls) {
    return calls == 0 ? 0 : std::max<int64_t>(((2 * calls * kRows) + peak) / (2 * peak), 1);
  };
  const int64_t least_refused = std::min<int64_t>(bin.refused, 1);
  const int64_t allowed = std::min(rows(bin.allowed), kRows - least_refused);
  if (row < allowed) return Paint(Tone::kGood, Repeat(kAllowed, width));
  if (row < std::max(rows(bin.allowed + bin.refused), allowed + least_refused)) {
    return Paint(Tone::kBad, Repeat(kRefused, width));
  }
  return Repeat(" ", width);
}

}  // namespace

std::string DrawChart(const Timeline& timeline, size_t columns,
                      absl::FunctionRef<std::string(Micros)> label) {
  constexpr size_t kMargin = 14;
  constexpr size_t kWidestBar = 6;
  const size_t room = std::clamp<size_t>(columns, 40, 140) - kMargin;
  const Timeline coarse = timeline.Coarsened(room);
  const std::vector<Timeline::Bin>& bins = coarse.bins();
  if (bins.empty()) return "";
  const size_t bar = std::min(room / bins.size(), kWidestBar);
  int64_t peak = 0;
  for (const Timeline::Bin& bin : bins) peak = std::max(peak, bin.allowed + bin.refused);
  const std::string top = Grouped(peak);
  const int digits = static_cast<int>(top.size());

  std::string text = absl::StrCat(Paint(Tone::kStrong, "Calls per " + FormatSpan(coarse.width())),
                                  "   ", Paint(Tone::kGood, kAllowed), " allowed  ",
                                  Paint(Tone::kBad, kRefused), " refused\n");
  for (int64_t row = kRows - 1; row >= 0; --row) {
    const bool is_top = row == kRows - 1;
    std::string line = absl::StrFormat("  %*s %s", digits, is_top ? top : "", is_top ? "┤" : "│");
    for (const Timeline::Bin& bin : bins) line += Cell(bin, peak, row, bar);
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  const size_t length = bar * bins.size();
  const std::string first = label(coarse.start());
  const std::string last = label(coarse.start() + coarse.width() * std::ssize(bins));
  const size_t gap = std::max(length, first.size() + last.size() + 2) - first.size() - last.size();
  absl::StrAppendFormat(&text, "  %*d └%s\n  %*s  %s\n", digits, 0, Repeat("─", length), digits, "",
                        Paint(Tone::kFaint, first + Repeat(" ", gap) + last));
  return text;
}

}  // namespace penstock
