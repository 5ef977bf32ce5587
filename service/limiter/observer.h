#pragma once

#include <cstdint>

#include "service/limiter/charges.h"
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

// Hears what becomes of one limiter's requests, on that limiter's thread and inside the cost of
// each decision.
class Observer {
 public:
  virtual ~Observer() = default;

  // Asked as matching begins: whether to set the charges' `timed_from`.
  virtual bool WantsTiming() { return false; }

  // Each request ends in one of these three, whatever its purpose.
  virtual void OnDecision(const Decision& decision) = 0;
  virtual void OnStoreError(const Charges& charges) = 0;
  virtual void OnRejected(Rejection reason) = 0;
};

}  // namespace penstock
