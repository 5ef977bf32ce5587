#include "service/limiter/verdict.h"

#include <algorithm>

namespace penstock {
namespace {

size_t ChargeCount(const Decision& decision) { return decision.rules.size(); }

// The wait until some quota has room. Zero if there is none.
Micros WaitForQuota(const Decision& decision) {
  std::optional<Micros> wait;
  for (size_t i = 0; i < ChargeCount(decision); ++i) {
    if (decision.charge(i).vote != Vote::kQuota) continue;
    wait = std::min(wait.value_or(kNever), decision.outcome(i).blocked_until);
  }
  return wait.value_or(Micros::zero());
}

// The first moment that no limit blocks. The longest wait is not enough: while
// the caller waits for one limit, another's burst window may end.
Micros ShortestWait(const Decision& decision) {
  Micros wait = WaitForQuota(decision);
  for (bool moved = true; moved;) {
    moved = false;
    for (size_t i = 0; i < ChargeCount(decision); ++i) {
      const Outcome& outcome = decision.outcome(i);
      if (decision.charge(i).vote == Vote::kVeto && outcome.blocked_from <= wait &&
          wait < outcome.blocked_until) {
        wait = outcome.blocked_until;
        moved = true;
      }
    }
  }
  return wait;
}

void DescribeAdmission(Decision& decision) {
  for (size_t i = 0; i < ChargeCount(decision); ++i) {
    if (decision.rules[i]->shadow) continue;
    const Outcome& outcome = decision.outcome(i);
    if (outcome.fits) decision.delay = std::max(decision.delay, outcome.delay);
    if (!decision.reported || outcome.remaining < decision.outcome(*decision.reported).remaining) {
      decision.reported = i;
    }
  }
}

void DescribeRefusal(Decision& decision) {
  bool a_quota_fits = false;
  for (size_t i = 0; i < ChargeCount(decision); ++i) {
    a_quota_fits |= decision.charge(i).vote == Vote::kQuota && decision.outcome(i).fits;
  }
  for (size_t i = 0; i < ChargeCount(decision); ++i) {
    const Outcome& outcome = decision.outcome(i);
    const Vote vote = decision.charge(i).vote;
    if (outcome.fits || vote == Vote::kNone || (vote == Vote::kQuota && a_quota_fits)) continue;
    if (!decision.refusing) decision.refusing = decision.reported = i;
    if (outcome.blocked_until > decision.outcome(*decision.reported).blocked_until) {
      decision.reported = i;
    }
  }
  decision.retry_after = ShortestWait(decision);
}

}  // namespace

void DrawVerdict(Decision& decision) {
  if (decision.transaction.admitted) {
    DescribeAdmission(decision);
  } else {
    DescribeRefusal(decision);
  }
  if (decision.purpose != Purpose::kCall && decision.purpose != Purpose::kPeek) return;
  for (size_t i = 0; i < ChargeCount(decision) && !decision.shadow_refusing; ++i) {
    if (decision.rules[i]->shadow && !decision.outcome(i).fits) decision.shadow_refusing = i;
  }
  if (!decision.shadow_mode) return;
  if (decision.refusing) decision.shadow_refusing = decision.refusing;
  decision.reported = decision.refusing = std::nullopt;
  decision.retry_after = decision.delay = Micros::zero();
}

}  // namespace penstock
