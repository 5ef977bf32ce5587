#pragma once

#include <vector>

#include "service/api/unary_call.h"
#include "service/limiter/limiter.h"

namespace penstock {

// Returns the methods of penstock.v1.RateLimiter, for the thread that owns `limiter`.
std::vector<UnaryMethod> NativeMethods(Limiter& limiter);

}  // namespace penstock
