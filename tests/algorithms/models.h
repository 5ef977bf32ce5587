#pragma once

#include <cstdint>
#include <memory>

#include "service/algorithms/limit.h"
#include "service/base/time.h"

namespace penstock {

// An algorithm as its definition reads: slow, exact, and sharing no code or
// representation with the real one.
class Model {
 public:
  virtual ~Model() = default;

  // Lets time pass, and judges the next call by `limit`, which has the same period.
  virtual void MoveTo(const Limit& limit, Instant now) = 0;
  // Charges the call if it passes.
  virtual bool Call(int64_t cost) = 0;
  virtual int64_t Remaining() const = 0;
};

std::unique_ptr<Model> ModelOf(const Limit& limit, Instant now);

}  // namespace penstock
