// Prints the CPU time that metrics and history add to a decision, the minute's merge included. The
// same calls go through a limiter with telemetry and one without, in turns.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/observe/observed_limiter.h"

namespace penstock {
namespace {

constexpr std::string_view kPolicy = R"(
domain: api
rules:
  - {name: ip, per: [ip], limit: 1000000000/minute}
  - {name: key, per: [key], limit: 1000000000/minute}
)";
constexpr int kRounds = 5;
constexpr uint64_t kCallsPerRound = 500'000;

// Nanoseconds of the whole process's CPU for each call.
double TimeRound(ObservedLimiter& observed, Limiter& limiter, uint64_t keys, uint64_t first_call) {
  constexpr uint64_t kStride = 7919;
  const std::clock_t start = std::clock();
  for (uint64_t call = first_call; call < first_call + kCallsPerRound; ++call) {
    const absl::AlphaNum key(call * kStride % keys);
    const PolicyRequest request = {.call = {.key = key.Piece(), .ip = "10.0.0.1"}};
    AskLimiter(limiter, request);
  }
  observed.NextMinute();
  return 1e9 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kCallsPerRound;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Measure(std::string_view name, uint64_t keys) {
  ObservedLimiter observed(kPolicy, {.workers = 2});
  Limiter bare(observed.store, observed.clock, nullptr, observed.limiter.config(), {});
  std::vector<double> base;
  std::vector<double> added;
  for (uint64_t round = 0; round < kRounds; ++round) {
    base.push_back(TimeRound(observed, bare, keys, 2 * round * kCallsPerRound));
    added.push_back(
        TimeRound(observed, observed.limiter, keys, ((2 * round) + 1) * kCallsPerRound) -
        base.back());
  }
  absl::PrintF("%-14s limiter %4.0f ns, telemetry adds %3.0f ns\n", name, Median(base),
               Median(added));
}

}  // namespace
}  // namespace penstock

int main() {
  penstock::Measure("1 key", 1);
  penstock::Measure("100,000 keys", 100'000);
  penstock::Measure("ever-new keys", UINT64_MAX);
}
