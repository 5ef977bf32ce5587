#include "service/tools/calc/rate.h"

#include "service/algorithms/limit.h"
#include "service/rules/limit_syntax.h"

namespace penstock {

absl::StatusOr<Rate> ParseRate(std::string_view text) {
  const absl::StatusOr<Limit> limit = ParseLimit(text);
  if (!limit.ok()) return limit.status();
  if (limit->count == 0) return absl::InvalidArgumentError("the rate must be above zero");
  if (absl::Status status = Validate(*limit); !status.ok()) return status;
  return Rate{.count = limit->count, .period = limit->period};
}

}  // namespace penstock
