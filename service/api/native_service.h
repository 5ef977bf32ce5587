#pragma once

#include <vector>

#include "service/limiter/limiter.h"
#include "service/rpc/unary_call.h"

namespace penstock {

// Returns the methods of penstock.v1.RateLimiter, for the thread that owns `limiter`.
std::vector<UnaryMethod> NativeMethods(Limiter& limiter);

}  // namespace penstock
