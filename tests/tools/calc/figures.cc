// Makes the figures of docs/algorithms.md from the real arithmetic.
//
//   figures plot    the SVG
//   figures error   the table of the sliding counter's error

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <deque>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "service/rules/limit_syntax.h"
#include "service/tools/calc/sample_bucket.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using enum Algorithm;
using Times = std::vector<Micros>;

constexpr Micros kPeriod = 1min;

// The exact number of calls that have passed within a period of the present.
class RecentCalls {
 public:
  int64_t CountAt(Micros now) {
    while (!times_.empty() && times_.front() <= now - kPeriod) times_.pop_front();
    return std::ssize(times_);
  }

  void Add(Micros now) {
    peak_ = std::max(peak_, CountAt(now) + 1);
    ++total_;
    times_.push_back(now);
  }

  int64_t peak() const { return peak_; }
  int64_t total() const { return total_; }

 private:
  std::deque<Micros> times_;
  int64_t peak_ = 0;
  int64_t total_ = 0;
};

constexpr Micros kPlotSpan = 4min;
constexpr Micros kBin = 2s;
constexpr int kBins = kPlotSpan / kBin;
constexpr int kLeft = 20;
constexpr int kBinPixels = 7;
constexpr int kCallPixels = 4;
constexpr int kPanelPixels = 104;
constexpr int kTop = 40;
constexpr std::string_view kPassed = "#2b6cb0";
constexpr std::string_view kRefused = "#f2b27a";

// Half the limit, then a spike across the end of the first minute, and later twice the limit.
Times PlotTraffic() {
  Times times;
  for (Micros at{}; at < kPlotSpan;) {
    times.push_back(at);
    at += at >= 50s && at < 70s ? 125ms : at >= 150s ? 500ms : 2000ms;
  }
  return times;
}

void PrintPanel(const Limit& limit, int top) {
  std::vector<int> passed(kBins);
  std::vector<int> refused(kBins);
  SampleBucket sample(limit);
  RecentCalls recent;
  for (const Micros at : PlotTraffic()) {
    const Outcome outcome = sample.Take(at);
    const Micros leaves = at + outcome.delay;
    if (outcome.fits) recent.Add(leaves);
    if (leaves < kPlotSpan) ++(outcome.fits ? passed : refused)[leaves / kBin];
  }

  const int base = top + kPanelPixels - 14;
  const int right = kLeft + (kBins * kBinPixels);
  std::string settings = DescribeLimit(limit);
  if (limit.algorithm == kTokenBucket) settings += ", token_bucket";
  absl::PrintF("<text x='%d' y='%d' font-weight='bold'>%s</text>\n", kLeft, top + 12, settings);
  absl::PrintF("<text x='%d' y='%d' text-anchor='end'>%d pass, at most %d in any minute</text>\n",
               right, top + 12, recent.total(), recent.peak());
  std::string lower;
  std::string upper;
  for (int bin = 0; bin < kBins; ++bin) {
    const int x = kLeft + (bin * kBinPixels) + (kBinPixels / 2);
    const int height = passed[bin] * kCallPixels;
    if (height > 0) absl::StrAppendFormat(&lower, "M%d %dv-%d", x, base, height);
    if (refused[bin] == 0) continue;
    absl::StrAppendFormat(&upper, "M%d %dv-%d", x, base - height, refused[bin] * kCallPixels);
  }
  for (const auto& [colour, path] : {std::pair(kPassed, lower), std::pair(kRefused, upper)}) {
    absl::PrintF("<path stroke='%s' stroke-width='%d' d='%s'/>\n", colour, kBinPixels - 1, path);
  }
  absl::PrintF("<path stroke='#888' d='M%d %d.5H%d'/>\n", kLeft, base, right);
  for (Micros at = kPeriod; at < kPlotSpan; at += kPeriod) {
    absl::PrintF("<path stroke='#555' stroke-dasharray='2 3' d='M%d %dv-70'/>\n",
                 kLeft + (at / kBin * kBinPixels), base);
  }
}

void PrintPlot() {
  const std::vector<Limit> limits = {
      {.algorithm = kTokenBucket, .count = 60, .period = kPeriod},
      {.algorithm = kTokenBucket,
       .count = 60,
       .period = kPeriod,
       .burst = 120,
       .burst_window = 10s},
      {.algorithm = kFixedWindow, .count = 60, .period = kPeriod},
      {.algorithm = kSlidingLog, .count = 60, .period = kPeriod},
      {.algorithm = kSlidingCounter, .count = 60, .period = kPeriod},
      {.algorithm = kLeakyBucket, .count = 60, .period = kPeriod, .queue = 10},
  };
  const int width = (2 * kLeft) + (kBins * kBinPixels);
  const int height = kTop + (static_cast<int>(limits.size()) * kPanelPixels) + 14;
  absl::PrintF(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %1$d %2$d' width='%1$d' height='%2$d' "
      "font-family='sans-serif' font-size='13' fill='#222'>\n"
      "<title>The same calls under each algorithm</title>\n"
      "<rect width='%1$d' height='%2$d' fill='#fff'/>\n"
      "<text x='%3$d' y='24' font-size='15'>The same %4$d calls under each algorithm, in bars of "
      "two seconds</text>\n"
      "<text x='%5$d' y='24' text-anchor='end'><tspan fill='%6$s'>■</tspan> passed "
      "<tspan fill='%7$s'>■</tspan> refused</text>\n",
      width, height, kLeft, PlotTraffic().size(), width - kLeft, kPassed, kRefused);
  int top = kTop;
  for (const Limit& limit : limits) {
    PrintPanel(limit, top);
    top += kPanelPixels;
  }
  for (Micros at{}; at <= kPlotSpan; at += 30s) {
    absl::PrintF("<text x='%d' y='%d' text-anchor='middle' font-size='12'>%ds</text>\n",
                 kLeft + (at / kBin * kBinPixels), top + 3, at / 1s);
  }
  absl::PrintF("</svg>\n");
}

constexpr int64_t kCount = 100;
constexpr int kMinutes = 2000;

// The standard distributions differ between libraries, and the table must not.
class Random {
 public:
  // From 0 to just under 1.
  double Fraction() { return std::ldexp(static_cast<double>(engine_() >> 11U), -53); }

  Micros Within(Micros span) { return std::chrono::floor<Micros>(span * Fraction()); }

 private:
  std::seed_seq seed_ = {1};
  std::mt19937_64 engine_{seed_};
};

// `calls` at random moments of each of `starts`' spans.
Times Scatter(const Times& starts, Micros span, int64_t calls, Random& random) {
  Times times;
  for (const Micros start : starts) {
    for (int64_t i = 0; i < calls; ++i) times.push_back(start + random.Within(span));
  }
  std::ranges::sort(times);
  return times;
}

void PrintErrorRows(std::string_view name, const Times& times) {
  SampleBucket log({.algorithm = kSlidingLog, .count = kCount, .period = kPeriod});
  const auto exact = std::ranges::count_if(times, [&log](Micros at) { return log.Take(at).fits; });
  for (const int32_t slots : {1, 6, 20, 60}) {
    SampleBucket counter(
        {.algorithm = kSlidingCounter, .slots = slots, .count = kCount, .period = kPeriod});
    RecentCalls recent;
    double wrongly_allowed = 0;
    double wrongly_refused = 0;
    for (const Micros at : times) {
      const bool had_room = recent.CountAt(at) < kCount;
      const bool passes = counter.Take(at).fits;
      if (passes) recent.Add(at);
      if (passes != had_room) ++(passes ? wrongly_allowed : wrongly_refused);
    }
    const double percent = 100 / static_cast<double>(times.size());
    absl::PrintF("| %s | %d | %.1f%% | %.1f%% | %+.1f%% | %d |\n", slots == 1 ? name : "", slots,
                 wrongly_allowed * percent, wrongly_refused * percent,
                 100 * static_cast<double>(recent.total() - exact) / static_cast<double>(exact),
                 recent.peak());
  }
}

void PrintError() {
  constexpr Micros kSpan = kMinutes * kPeriod;
  const Times origin = {Micros::zero()};
  Random random;
  Times edges;
  for (Micros at = kPeriod; at <= kSpan; at += kPeriod) edges.push_back(at - 1s);
  absl::PrintF(
      "| Traffic | `slots` | Wrongly allowed | Wrongly refused | Passed, against the log | "
      "Most in a minute |\n| --- | ---: | ---: | ---: | ---: | ---: |\n");
  PrintErrorRows("Random, 90 a minute", Scatter(origin, kSpan, int64_t{90} * kMinutes, random));
  PrintErrorRows("Random, 200 a minute", Scatter(origin, kSpan, int64_t{200} * kMinutes, random));
  PrintErrorRows("Bursts of 40 in a second, three a minute at random",
                 Scatter(Scatter(origin, kSpan, int64_t{3} * kMinutes, random), 1s, 40, random));
  PrintErrorRows("Bursts of 200 in the two seconds around each minute's edge",
                 Scatter(edges, 2s, 200, random));
}

}  // namespace
}  // namespace penstock

int main(int argc, char** argv) {
  const std::string_view figure = argc == 2 ? argv[1] : "";
  if (figure != "plot" && figure != "error") {
    absl::FPrintF(stderr, "usage: figures plot|error\n");
    return 2;
  }
  (figure == "plot" ? penstock::PrintPlot : penstock::PrintError)();
  return 0;
}
