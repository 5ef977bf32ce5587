#pragma once

#include "service/limiter/decision.h"

namespace penstock {

// Hears what one limiter decides, on that limiter's thread and inside the cost
// of each decision.
class Observer {
 public:
  virtual ~Observer() = default;

  // For every purpose, and also when `transaction.status` is an error.
  virtual void OnDecision(const Decision& decision) = 0;

  virtual void OnUnknownDomain() = 0;
};

}  // namespace penstock
