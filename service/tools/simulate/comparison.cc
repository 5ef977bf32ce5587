#include "service/tools/simulate/comparison.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>
#include <utility>

#include "service/base/clock.h"
#include "service/rules/grant_terms.h"

namespace penstock {
namespace {

constexpr int64_t kMaxPatternCalls = 1'000'000'000;
constexpr Micros kStart = ManualClock::kDefaultStart;

absl::Status TooLong() {
  return absl::InvalidArgumentError(
      "the pattern makes over a billion calls\nShorten --duration, or try smaller figures.");
}

// Whether calls that end with `status` fill the rule's buckets.
bool AddsUp(const Rule& rule, int64_t status) {
  if (rule.terms == nullptr || status == 0) return true;
  const auto bit = static_cast<size_t>(status);
  return !rule.terms->clear_status[bit] &&
         (rule.terms->count_status.none() || rule.terms->count_status[bit]);
}

// Fails if a caller who has just been admitted could go on for too long without a refusal.
absl::Status CheckThatLimitsBite(const Decision& decision, int64_t status, const Pattern& pattern) {
  Wide fewest = -1;
  for (size_t i = 0; i < decision.size(); ++i) {
    const Charge& charge = decision.charge(i);
    if (decision.rule(i).shadow || !decision.rule(i).meter.empty() || charge.cost == 0) continue;
    if (!AddsUp(decision.rule(i), status)) continue;
    const Limit& limit = charge.limit;
    const Wide calls =
        (Capacity(limit) + (Wide{limit.count} * pattern.duration.count() / limit.period.count())) /
        charge.cost;
    fewest = fewest < 0 ? calls : std::min(fewest, calls);
  }
  if (fewest > kMaxPatternCalls) return TooLong();
  if (fewest >= 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "no rate limit applies to this caller, so a greedy one would never stop\n"
      "Give a --key or --endpoint that a rule covers, or use --pattern steady.");
}

}  // namespace

Comparison::Comparison(std::unique_ptr<Simulation> baseline, std::unique_ptr<Simulation> candidate,
                       absl::AnyInvocable<void(int64_t)> on_progress)
    : baseline_(std::move(baseline)),
      candidate_(std::move(candidate)),
      on_progress_(std::move(on_progress)) {}

void Comparison::Play(const Request& request) {
  CountCall();
  const bool admitted = baseline_->Play(request).admitted();
  if (candidate_ == nullptr || candidate_->Play(request).admitted() == admitted) return;
  if (admitted) {
    candidate_->TallyRefusal(request, newly_refused_);
  } else {
    baseline_->TallyRefusal(request, newly_allowed_);
  }
}

absl::Status Comparison::Play(const Pattern& pattern) {
  if (pattern.kind == Pattern::Kind::kGreedy) {
    const absl::Status status = PlayGreedy(pattern, *baseline_);
    return status.ok() && candidate_ != nullptr ? PlayGreedy(pattern, *candidate_) : status;
  }
  const int64_t volley = pattern.kind == Pattern::Kind::kBursty ? pattern.volley : 1;
  const Wide calls = DivideUp(pattern.rate.CallsBefore(pattern.duration), volley) * volley;
  if (calls * std::ssize(pattern.callers) > kMaxPatternCalls) return TooLong();
  for (int64_t index = 0; index < calls; ++index) {
    const Micros at(static_cast<int64_t>(pattern.rate.TimeOf(index - (index % volley))));
    for (Request request : pattern.callers) {
      request.at = kStart + at;
      Play(request);
    }
  }
  return absl::OkStatus();
}

absl::Status Comparison::PlayGreedy(const Pattern& pattern, Simulation& simulation) {
  // When, in which order among equals, and who. Callers that are ready together take turns.
  using Turn = std::tuple<Micros, int64_t, const Request*>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  int64_t order = 0;
  for (const Request& caller : pattern.callers) turns.emplace(Micros::zero(), order++, &caller);
  for (int64_t played = 0; !turns.empty(); ++played) {
    if (played > kMaxPatternCalls) return TooLong();
    const auto [at, turn, caller] = turns.top();
    turns.pop();
    Request request = *caller;
    request.at = kStart + at;
    CountCall();
    const Decision& decision = simulation.Play(request);
    if (decision.admitted() && turn < std::ssize(pattern.callers)) {
      if (absl::Status status = CheckThatLimitsBite(decision, request.status, pattern);
          !status.ok())
        return status;
    }
    const Micros wait =
        decision.admitted() ? Micros::zero() : std::max(decision.verdict.retry_after, Micros(1));
    if (wait <= pattern.duration - at) turns.emplace(at + wait, order++, caller);
  }
  return absl::OkStatus();
}

void Comparison::CountCall() {
  constexpr int64_t kCallsBetweenReports = 16'384;
  if (++calls_ % kCallsBetweenReports == 0 && on_progress_) on_progress_(calls_);
}

}  // namespace penstock
