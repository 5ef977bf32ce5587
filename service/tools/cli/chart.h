#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "service/tools/simulate/timeline.h"

namespace penstock {

// Refused calls stacked on allowed ones, over time, within `columns` of a terminal. Neither kind is
// ever rounded down to nothing. `label` names a time on the axis.
std::string DrawChart(const Timeline& timeline, size_t columns,
                      absl::FunctionRef<std::string(Micros)> label);

}  // namespace penstock
