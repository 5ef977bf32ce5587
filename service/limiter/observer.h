#pragma once

#include <cstdint>

#include "service/limiter/decision.h"

namespace penstock {

// Why a request never came to a decision.
enum class Rejection : uint8_t {
  kUnknownDomain,
  kMalformed,
  kTooManyDescriptors,
  kTooManyAttributes,
  kBatchTooLarge,
  kJsonTooLarge,
  kUnknownMeter,
  kUnmatchedReport,
  kRefundWithoutChargedAt,
};

// Hears what one limiter decides, on that limiter's thread and inside the cost
// of each decision.
class Observer {
 public:
  virtual ~Observer() = default;

  // Asked as each decision begins: whether to set its `timed_from`.
  virtual bool WantsTiming() { return false; }

  // For every purpose, and also when `transaction.status` is an error.
  virtual void OnDecision(const Decision& decision) = 0;

  virtual void OnRejected(Rejection reason) = 0;
};

}  // namespace penstock
