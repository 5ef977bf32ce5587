#include "service/tools/calc/calculator.h"

#include <algorithm>
#include <chrono>

#include "service/algorithms/wide.h"
#include "service/tools/calc/sample_bucket.h"

namespace penstock {
namespace {

using std::chrono::days;

constexpr Micros kTick(1);
// What a program that reads JSON numbers as doubles still holds exactly.
constexpr int64_t kMaxAnswer = int64_t{1} << 52;

// Whole units that an empty bucket regains in `span`, if they are used as they come.
int64_t Refill(const Limit& limit, Micros span) {
  SampleBucket sample({.count = limit.count, .period = limit.period});
  sample.Take(Micros::zero(), limit.count);
  return (span / limit.period * limit.count) + sample.Look(span % limit.period).remaining;
}

// The worst caller spends all in the last tick of a window, and from then on whatever comes free.
// That is the whole limit in each period, so only the part of one is left to measure.
int64_t WorstOfWindows(Limit limit, Micros window) {
  limit.calendar = Calendar::kNone;
  const Micros start = limit.period - kTick;
  const Micros length = window - kTick;
  SampleBucket sample(limit);
  sample.Take(start, limit.count);
  return ((1 + length / limit.period) * limit.count) +
         sample.Look(start + length % limit.period).remaining;
}

// Months differ, and the shortest runs of them begin with a February of 28 days.
int64_t WorstOfMonths(const Limit& limit, Micros window) {
  const Micros start = days(366 + 31) - kTick;
  SampleBucket sample(limit);
  int64_t calls = 0;
  for (Micros at = start; at < start + window; at += sample.Look(at).reset_after) {
    calls += limit.count;
  }
  return calls;
}

bool IsSustainable(const Limit& limit, const Rate& rate) {
  const Micros longest_period =
      limit.calendar == Calendar::kNone ? limit.period : SampleBucket(limit).Look({}).reset_after;
  return Wide{rate.count} * longest_period.count() <= Wide{limit.count} * rate.period.count();
}

// Of the calls from `index` on, those in one slot of a sliding counter.
Wide CallsInSlot(const Limit& limit, const Rate& rate, int64_t index) {
  const Wide slot = rate.TimeOf(index) * limit.slots / limit.period.count();
  const Wide end = DivideUp((slot + 1) * limit.period.count(), limit.slots);
  return rate.CallsBefore(Micros(static_cast<int64_t>(end))) - index;
}

// `limit` under another algorithm, with only the settings that it has.
Limit Under(Algorithm algorithm, const Limit& limit) {
  Limit result = {.algorithm = algorithm, .count = limit.count, .period = limit.period};
  if (algorithm == Algorithm::kTokenBucket) {
    result.burst = limit.burst;
    result.burst_window = limit.burst_window;
  }
  if (algorithm == Algorithm::kFixedWindow) result.calendar = limit.calendar;
  if (algorithm == Algorithm::kSlidingCounter) result.slots = limit.slots;
  if (algorithm == Algorithm::kLeakyBucket) result.queue = limit.queue;
  return result;
}

// A bucket with no burst at all still has to hold the one call that it admits.
Limit WithoutDefaultBurst(Limit limit) {
  if (limit.algorithm == Algorithm::kTokenBucket && limit.burst == 0) limit.burst = 1;
  return limit;
}

std::vector<Limit> Alternatives(const Limit& limit) {
  using enum Algorithm;
  std::vector<Limit> limits;
  if (limit.burst == 0 && limit.count > 1) {
    limits.push_back(WithoutDefaultBurst(Under(kTokenBucket, limit)));
  }
  for (const Algorithm algorithm :
       {kTokenBucket, kFixedWindow, kSlidingLog, kSlidingCounter, kLeakyBucket}) {
    limits.push_back(Under(algorithm, limit));
  }
  return limits;
}

std::vector<Calculation::Headers> ExpectedHeaders(const Limit& limit) {
  const int64_t capacity = Capacity(limit);
  std::vector<Calculation::Headers> headers;
  SampleBucket sample(limit);
  int64_t made = 0;
  for (const int64_t call : {std::min<int64_t>(1, capacity), capacity, capacity + 1}) {
    if (call == made) continue;
    sample.Take(Micros::zero(), call - made - 1);
    const Outcome outcome = sample.Take(Micros::zero());
    headers.push_back({.call = call,
                       .allowed = outcome.fits,
                       .remaining = outcome.remaining,
                       .reset_after = outcome.reset_after,
                       .retry_after = outcome.blocked_until});
    made = call;
  }
  return headers;
}

absl::Status CheckWindow(const CalcInput& input) {
  if (input.window <= Micros::zero() || input.window > kMaxPeriod) {
    return absl::InvalidArgumentError("the window must be above zero and at most 366 days");
  }
  if (Wide{input.limit.count} * (input.window / input.limit.period) > kMaxAnswer) {
    return absl::InvalidArgumentError("the window holds too many calls to count; shorten it");
  }
  return absl::OkStatus();
}

}  // namespace

int64_t WorstCase(const Limit& limit, Micros window) {
  if (limit.count == 0) return 0;
  if (limit.algorithm == Algorithm::kTokenBucket || limit.algorithm == Algorithm::kLeakyBucket) {
    return Capacity(limit) + Refill(limit, window);
  }
  return limit.calendar == Calendar::kMonth ? WorstOfMonths(limit, window)
                                            : WorstOfWindows(limit, window);
}

Forecast FirstRefusal(const Limit& limit, const Rate& rate) {
  constexpr int kMaxSteps = 2'000'000;
  // Only the sliding counter, being an estimate, can refuse a caller who keeps to the limit.
  const bool estimates = limit.algorithm == Algorithm::kSlidingCounter;
  const bool sustainable = IsSustainable(limit, rate);
  if (sustainable && !estimates) return {};

  SampleBucket sample(limit);
  Forecast forecast = {.kind = Forecast::Kind::kRefusedLater};
  for (int step = 0; step < kMaxSteps && forecast.passed < kMaxAnswer; ++step) {
    const Wide time = rate.TimeOf(forecast.passed);
    if (time > kMaxRefill.count()) break;
    forecast.at = Micros(static_cast<int64_t>(time));
    // As many calls as remain are sure to pass, and charging them early leaves the same state.
    Wide calls = sample.Look(forecast.at).remaining;
    if (estimates) calls = std::min(calls, CallsInSlot(limit, rate, forecast.passed));
    const auto cost = static_cast<int64_t>(std::max<Wide>(calls, 1));
    if (!sample.Take(forecast.at, cost).fits) {
      forecast.kind = Forecast::Kind::kRefused;
      return forecast;
    }
    forecast.passed += cost;
  }
  return sustainable ? Forecast() : forecast;
}

absl::StatusOr<Calculation> Calculate(const CalcInput& input) {
  const Limit& limit = input.limit;
  const std::vector<Limit> alternatives = Alternatives(limit);
  for (const Limit& alternative : alternatives) {
    if (absl::Status status = Validate(alternative); !status.ok()) return status;
  }
  if (absl::Status status = CheckWindow(input); !status.ok()) return status;
  const auto forecast = [&input](const Limit& under) {
    return input.target ? std::optional(FirstRefusal(under, *input.target)) : std::nullopt;
  };

  Calculation result = {.interval = kNever, .rule = Under(limit.algorithm, limit)};
  if (limit.count > 0) {
    result.max_requests = limit.burst + Refill(limit, input.window);
    result.interval =
        SampleBucket({.count = limit.count, .period = limit.period}).Take({}).reset_after;
  }
  result.forecast = forecast(WithoutDefaultBurst(result.rule));
  for (const Limit& alternative : alternatives) {
    result.alternatives.push_back({.limit = alternative,
                                   .worst_case = WorstCase(alternative, input.window),
                                   .forecast = forecast(alternative)});
  }
  result.headers = ExpectedHeaders(result.rule);
  return result;
}

}  // namespace penstock
