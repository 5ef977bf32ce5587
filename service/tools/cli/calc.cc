#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "service/rules/limit_syntax.h"
#include "service/tools/calc/calculator.h"
#include "service/tools/cli/command.h"
#include "service/tools/cli/json.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

constexpr std::string_view kDetails = R"(Examples:
  penstock calc --limit 300/minute --burst 20 --window 60s
  penstock calc --limit 600/minute --burst 1200 --burst-window 10s --target 12/second)";

// The shares of the limit that leave 30% and 20% of headroom.
constexpr int kSafeLowPercent = 70;
constexpr int kSafeHighPercent = 80;

double Share(const Limit& limit, int percent) {
  return static_cast<double>(limit.count) * percent / 100;
}

// Rounded up.
Micros IntervalAt(const Limit& limit, int percent) {
  if (limit.count == 0) return kNever;
  return Micros(static_cast<int64_t>(
      DivideUp(Wide{limit.period.count()} * 100, Wide{limit.count} * percent)));
}

std::string ShareText(const Limit& limit, int percent) {
  const int64_t tenths = limit.count * percent / 10;
  return Grouped(tenths / 10) + (tenths % 10 == 0 ? "" : absl::StrCat(".", tenths % 10));
}

// The algorithm with the setting that matters, whether or not that is the default.
std::string NameWithSetting(const Limit& limit) {
  std::string name(AlgorithmName(limit.algorithm));
  if (limit.algorithm == Algorithm::kTokenBucket) {
    absl::StrAppend(&name, ", burst ", Capacity(limit));
    if (limit.burst_window > Micros::zero()) name += " in " + FormatDuration(limit.burst_window);
  }
  if (limit.algorithm == Algorithm::kSlidingCounter)
    absl::StrAppend(&name, ", slots ", limit.slots);
  if (limit.algorithm == Algorithm::kLeakyBucket) absl::StrAppend(&name, ", queue ", limit.queue);
  return name;
}

std::string ForecastText(const Forecast& forecast) {
  if (forecast.kind == Forecast::Kind::kNeverRefused) return "never";
  if (forecast.kind == Forecast::Kind::kRefusedLater)
    return "later than " + FormatSpan(forecast.at);
  return absl::StrCat("after ", FormatSpan(forecast.at), ", on call ",
                      Grouped(forecast.passed + 1));
}

std::string Overview(const CalcInput& input, const Calculation& result) {
  const Limit& limit = input.limit;
  const std::string rate = FormatRate(limit);
  const std::string text = absl::StrCat(
      Paint(Tone::kStrong, absl::StrCat("At most ", Counted(result.max_requests, "call"), " in ",
                                        FormatDuration(input.window))),
      "\n");
  if (limit.count == 0) return text + "  A limit of 0 refuses every call.\n";
  Table table;
  table.Add({"Made up of", absl::StrCat(Grouped(result.max_requests - limit.burst), " at ", rate,
                                        " and a burst of ", Grouped(limit.burst))});
  table.Add({"Pacing", "one call every " + FormatSpan(result.interval)});
  table.Add(
      {"Safe rate",
       absl::StrCat(ShareText(limit, kSafeLowPercent), " to ", ShareText(limit, kSafeHighPercent),
                    rate.substr(rate.find('/')), ", which leaves 20 to 30% of headroom")});
  table.Add({"Safe pacing",
             absl::StrCat("one call every ", FormatSpan(IntervalAt(limit, kSafeHighPercent)),
                          " to ", FormatSpan(IntervalAt(limit, kSafeLowPercent)))});
  if (input.target && result.forecast) {
    const Limit target = {.count = input.target->count, .period = input.target->period};
    const bool never = result.forecast->kind == Forecast::Kind::kNeverRefused;
    table.Add(
        {"At " + FormatRate(target),
         never ? "no call is refused" : "the first 429 comes " + ForecastText(*result.forecast)},
        never ? Tone::kGood : Tone::kBad);
  }
  return text + table.Render();
}

std::string AlgorithmTable(const CalcInput& input, const Calculation& result) {
  using enum Table::Align;
  Table table({{"Algorithm"},
               {"At once", kRight},
               {"In " + FormatDuration(input.window), kRight},
               {input.target ? "First 429" : ""}});
  for (const auto& [limit, worst_case, forecast] : result.alternatives) {
    table.Add({NameWithSetting(limit), Grouped(Capacity(limit)), Grouped(worst_case),
               forecast ? ForecastText(*forecast) : ""});
  }
  std::string text =
      absl::StrCat(Paint(Tone::kStrong, "Worst case by algorithm"), "\n", table.Render());
  if (input.limit.burst == 0 && input.limit.count > 1) {
    absl::StrAppend(
        &text,
        Paint(Tone::kFaint,
              "  In a rule file, a token bucket with no `burst` holds the whole limit."),
        "\n");
  }
  return text;
}

std::string HeaderTable(const Calculation& result) {
  using enum Table::Align;
  Table table({{"Call", kRight},
               {"Status"},
               {"X-RateLimit-Limit", kRight},
               {"-Remaining", kRight},
               {"-Reset", kRight},
               {"Retry-After", kRight}});
  for (const Calculation::Headers& row : result.headers) {
    const bool retries = !row.allowed && row.retry_after != kNever;
    table.Add({Grouped(row.call), row.allowed ? "200" : "429", absl::StrCat(result.rule.count),
               absl::StrCat(row.remaining), absl::StrCat("now + ", CeilSeconds(row.reset_after)),
               retries ? absl::StrCat(CeilSeconds(row.retry_after)) : ""});
  }
  return absl::StrCat(Paint(Tone::kStrong, "Headers of calls that come at once"), " (",
                      NameWithSetting(result.rule), ")\n", table.Render());
}

Json ToJson(const std::optional<Forecast>& forecast) {
  if (!forecast) return nullptr;
  const bool found = forecast->kind == Forecast::Kind::kRefused;
  Json json = {{"refused", forecast->kind != Forecast::Kind::kNeverRefused},
               {"first_429_after_seconds", found ? Seconds(forecast->at) : nullptr},
               {"first_429_call", found ? Json(forecast->passed + 1) : nullptr}};
  if (forecast->kind == Forecast::Kind::kRefusedLater) {
    json["not_before_seconds"] = Seconds(forecast->at);
  }
  return json;
}

Json ToJson(const CalcInput& input, const Calculation& result) {
  const Limit& limit = input.limit;
  Json json = {
      {"limit", limit.count},
      {"period_seconds", Seconds(limit.period)},
      {"algorithm", AlgorithmName(limit.algorithm)},
      {"burst", limit.burst},
      {"window_seconds", Seconds(input.window)},
      {"max_requests", result.max_requests},
      {"pacing_interval_seconds", Seconds(result.interval)},
      {"safe_rate",
       {{"min_per_period", Share(limit, kSafeLowPercent)},
        {"max_per_period", Share(limit, kSafeHighPercent)},
        {"min_interval_seconds", Seconds(IntervalAt(limit, kSafeHighPercent))},
        {"max_interval_seconds", Seconds(IntervalAt(limit, kSafeLowPercent))}}},
      {"target", ToJson(result.forecast)},
  };
  for (const auto& [alternative, worst_case, forecast] : result.alternatives) {
    json["algorithms"].push_back({{"algorithm", AlgorithmName(alternative.algorithm)},
                                  {"at_once", Capacity(alternative)},
                                  {"worst_case", worst_case},
                                  {"target", ToJson(forecast)}});
  }
  for (const Calculation::Headers& row : result.headers) {
    const bool retries = !row.allowed && row.retry_after != kNever;
    json["headers"].push_back(
        {{"call", row.call},
         {"status", row.allowed ? 200 : 429},
         {"limit", limit.count},
         {"remaining", row.remaining},
         {"reset_after_seconds", CeilSeconds(row.reset_after)},
         {"retry_after_seconds", retries ? Json(CeilSeconds(row.retry_after)) : nullptr}});
  }
  return json;
}

class CalcCommand final : public Command {
 public:
  About about() const override {
    return {"calc", "Work out what a limit allows, and how to pace a client", kDetails};
  }

  void Declare(Flags& flags) override {
    flags.Group("The question");
    // As a fixed window, so that a week, month or year keeps its calendar.
    flags.Parsed({"--limit", "RATE", "Such as 300/minute or 300/15m", /*required=*/true}, rate_,
                 [](std::string_view text) { return ParseLimit(text, Algorithm::kFixedWindow); });
    flags.Number({"--burst", "N", "Calls that may come at once (default: 0)"}, limit_.burst, 0,
                 kMaxCount);
    flags.Parsed({"--window", "DURATION", "The span to count over (default: the limit's period)"},
                 window_, ParseDuration);
    flags.Parsed({"--target", "RATE", "A steady rate: does it get a 429, and when?"}, target_,
                 ParseRate);
    flags.Group("The algorithm");
    flags.Parsed(
        {"--algorithm", "NAME", "For the headers and the target (default: as in a rule file)"},
        algorithm_, ParseAlgorithm);
    flags.Duration({.name = "--burst-window", .help = "Make a token bucket's burst an overdraft"},
                   limit_.burst_window);
    flags.Number({"--slots", "N", "Of a sliding counter"}, limit_.slots, 1, kMaxSlots);
    flags.Number({"--queue", "N", "Of a leaky bucket (default: 0)"}, limit_.queue, 0,
                 kMaxCount - 1);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    CalcInput input = {
        .limit = limit_, .window = window_.value_or(rate_.period), .target = target_};
    input.limit.count = rate_.count;
    input.limit.period = rate_.period;
    input.limit.calendar = rate_.calendar;
    input.limit.algorithm = algorithm_.value_or(DefaultAlgorithm(input.limit));
    const absl::StatusOr<Calculation> result = Calculate(input);
    if (!result.ok()) return result.status();
    if (format == Format::kJson) {
      PrintJson(ToJson(input, *result));
    } else {
      Print(absl::StrCat(Overview(input, *result), "\n", AlgorithmTable(input, *result), "\n",
                         HeaderTable(*result)));
    }
    return Exit::kOk;
  }

 private:
  Limit rate_;
  // All but the rate and the algorithm.
  Limit limit_;
  std::optional<Algorithm> algorithm_;
  std::optional<Micros> window_;
  std::optional<Rate> target_;
};

}  // namespace

std::unique_ptr<Command> MakeCalcCommand() { return std::make_unique<CalcCommand>(); }

}  // namespace penstock
