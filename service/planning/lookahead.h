#pragma once

#include "service/planning/request.h"

namespace penstock {

// The part of playing a request that depends on no earlier one. The thread that reads requests does
// it for as many as it has time for, instead of waiting for the thread that plays them.
class Lookahead {
 public:
  virtual ~Lookahead() = default;

  // Gets the first few requests of a batch, in order, while the batch before it is played. False
  // means that it did not take this one, and wants no more of the batch.
  virtual bool Prepare(const Request& request) = 0;

  // Called while nothing plays: those prepared since the last call are the next to be played.
  virtual void HandOver() = 0;
};

}  // namespace penstock
