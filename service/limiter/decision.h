#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "service/algorithms/charge.h"
#include "service/base/time.h"
#include "service/limiter/charges.h"
#include "service/store/store.h"

namespace penstock {

// The third stage of a call: what the store did with its charges.
struct Result {
  // One for each charge.
  std::span<const Outcome> outcomes;
  // Whether the limits had room for the call.
  bool admitted = true;
  // The moment of the decision, on the store's wall clock.
  Micros decided_at{};
};

// The fourth stage of a call: what to tell the caller.
struct Verdict {
  // Whether the call goes ahead. In shadow mode it does, whatever the result.
  bool admitted = true;
  // The index of the charge that headers describe.
  std::optional<size_t> reported;
  // The index of the first charge that refused the call.
  std::optional<size_t> refusing;
  // The index of the first that would have, but for shadow mode or its shadow rule.
  std::optional<size_t> shadow_refusing;
  // On a refusal, the shortest wait after which the call would pass, or kNever.
  Micros retry_after{};
  // How long an admitted call must wait for its turn.
  Micros delay{};
};

// A finished call, for its reply and for telemetry: the last three stages, side by side. It is
// complete from the start, and points into the charges and the transaction that it was made from.
struct Decision {
  // `settled` holds the store's answer to `charges`, with an OK status. Draws the verdict.
  Decision(const Charges& charges, const Transaction& settled, bool shadow_mode);

  // The number of charges, which is the range of the indexes below.
  size_t size() const { return result.outcomes.size(); }
  const Rule& rule(size_t index) const { return *charges.rules[index]; }
  const Charge& charge(size_t index) const { return charges.list[index]; }
  const Outcome& outcome(size_t index) const { return result.outcomes[index]; }

  bool admitted() const { return verdict.admitted; }

  // Whether a call or a report was counted, so that there is something to refund.
  bool charged() const {
    return result.admitted &&
           (charges.purpose == Purpose::kCall || charges.purpose == Purpose::kReport);
  }

  const Charges& charges;
  const Result result;
  const Verdict verdict;
};

}  // namespace penstock
