// Draws a decision's verdict from its charges and its result.

#include <algorithm>

#include "service/limiter/decision.h"

namespace penstock {
namespace {

// Returns the wait until some quota has room, or zero if the call has no quota.
Micros WaitForQuota(std::span<const Charge> charges, std::span<const Outcome> outcomes) {
  std::optional<Micros> wait;
  for (size_t i = 0; i < charges.size(); ++i) {
    if (charges[i].vote != Vote::kQuota) continue;
    wait = std::min(wait.value_or(kNever), outcomes[i].blocked_until);
  }
  return wait.value_or(Micros::zero());
}

// Returns the first moment that no limit blocks. The longest wait is not enough: while the caller
// waits for one limit, another's burst window may end.
Micros ShortestWait(std::span<const Charge> charges, std::span<const Outcome> outcomes) {
  Micros wait = WaitForQuota(charges, outcomes);
  for (bool moved = true; moved;) {
    moved = false;
    for (size_t i = 0; i < charges.size(); ++i) {
      if (charges[i].vote == Vote::kVeto && outcomes[i].blocked_from <= wait &&
          wait < outcomes[i].blocked_until) {
        wait = outcomes[i].blocked_until;
        moved = true;
      }
    }
  }
  return wait;
}

Verdict Admission(std::span<const Rule* const> rules, std::span<const Outcome> outcomes) {
  Verdict verdict;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (rules[i]->shadow) continue;
    if (outcomes[i].fits) verdict.delay = std::max(verdict.delay, outcomes[i].delay);
    if (!verdict.reported || outcomes[i].remaining < outcomes[*verdict.reported].remaining) {
      verdict.reported = i;
    }
  }
  return verdict;
}

Verdict Refusal(std::span<const Charge> charges, std::span<const Outcome> outcomes) {
  Verdict verdict = {.admitted = false, .retry_after = ShortestWait(charges, outcomes)};
  bool a_quota_fits = false;
  for (size_t i = 0; i < charges.size(); ++i) {
    a_quota_fits |= charges[i].vote == Vote::kQuota && outcomes[i].fits;
  }
  for (size_t i = 0; i < charges.size(); ++i) {
    const Vote vote = charges[i].vote;
    if (outcomes[i].fits || vote == Vote::kNone || (vote == Vote::kQuota && a_quota_fits)) continue;
    if (!verdict.refusing) verdict.refusing = verdict.reported = i;
    if (outcomes[i].blocked_until > outcomes[*verdict.reported].blocked_until) verdict.reported = i;
  }
  return verdict;
}

Verdict DrawVerdict(const Charges& charges, const Result& result, bool shadow_mode) {
  Verdict verdict = result.admitted ? Admission(charges.rules, result.outcomes)
                                    : Refusal(charges.list, result.outcomes);
  if (!IsQuestion(charges.purpose)) return verdict;
  if (shadow_mode) verdict = {.shadow_refusing = verdict.refusing};
  for (size_t i = 0; i < charges.rules.size() && !verdict.shadow_refusing; ++i) {
    if (charges.rules[i]->shadow && !result.outcomes[i].fits) verdict.shadow_refusing = i;
  }
  return verdict;
}

}  // namespace

Decision::Decision(const Charges& charges, const Transaction& settled, bool shadow_mode)
    : charges(charges),
      result{.outcomes = settled.outcomes,
             .admitted = settled.admitted,
             .decided_at = settled.decided_at},
      verdict(DrawVerdict(charges, result, shadow_mode)) {}

}  // namespace penstock
