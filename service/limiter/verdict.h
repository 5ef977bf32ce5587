#pragma once

#include "service/limiter/decision.h"

namespace penstock {

// Fills in the verdict of a decision whose transaction is settled.
void DrawVerdict(Decision& decision);

}  // namespace penstock
