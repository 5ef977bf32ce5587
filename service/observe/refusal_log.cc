#include "service/observe/refusal_log.h"

#include <string>
#include <utility>

#include "absl/log/log.h"
#include "service/observe/history/callers.h"
#include "service/observe/logging/logging.h"
#include "service/rules/limit_syntax.h"

namespace penstock {

void RefusalLog::Sample(const Decision& decision, size_t charge) {
  const Rule& rule = decision.rule(charge);
  const auto second = std::chrono::floor<std::chrono::seconds>(decision.result.decided_at);
  int64_t& logged_in = logged_in_[rule.id % kPlaces];
  if (logged_in == second / kRuleInterval) return;
  if (std::exchange(second_, second) != second) lines_in_second_ = 0;
  if (lines_in_second_ == kMaxLinesPerSecond) return;
  ++lines_in_second_;
  logged_in = second / kRuleInterval;

  std::string more;
  if (decision.charges.caller && !decision.charges.caller->label.empty()) {
    more += Field("label", decision.charges.caller->label);
  }
  const bool shadow = decision.verdict.shadow_refusing == charge;
  if (!shadow && decision.verdict.retry_after != kNever) {
    more += Field("retry_after_seconds", CeilSeconds(decision.verdict.retry_after));
  }
  LOG(INFO) << (shadow ? "A shadow rule would refuse a call" : "Refused a call")
            << Field("domain", decision.charges.domain->name) << Field("rule", rule.name)
            << Field("limit", FormatRate(decision.charge(charge).limit))
            << Field("caller", NameOf(CallerOf(decision, charge))) << more;
}

}  // namespace penstock
