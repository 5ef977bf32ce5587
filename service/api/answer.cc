#include "service/api/answer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace penstock {

RateLimitHeaders::RateLimitHeaders(const Decision& decision) {
  if (!decision.verdict.reported) return;
  const size_t reported = *decision.verdict.reported;
  const Limit& limit = decision.charge(reported).limit;
  const int64_t remaining = decision.outcome(reported).remaining;
  Add("X-RateLimit-Limit", limit.count);
  // A descriptor file's count goes on past the limit, but that is no overdraft.
  Add("X-RateLimit-Remaining",
      decision.charges.descriptors.empty() ? remaining : std::max<int64_t>(remaining, 0));
  Add("X-RateLimit-Reset", CeilSeconds(ResetAt(decision, reported)));
  if (!decision.admitted() && decision.verdict.retry_after != kNever) {
    Add("Retry-After", CeilSeconds(decision.verdict.retry_after));
  }
}

void RateLimitHeaders::Add(std::string_view name, int64_t value) {
  const absl::AlphaNum& digits = digits_[size_].emplace(value);
  headers_[size_++] = {.name = name, .value = digits.Piece()};
}

Micros ResetAt(const Decision& decision, size_t charge) {
  return decision.result.decided_at + decision.outcome(charge).reset_after;
}

void WriteRefusalBody(const Decision& decision, std::string& body) {
  body = decision.rule(*decision.verdict.refusing).refusal_prefix;
  if (decision.verdict.retry_after != kNever) {
    absl::StrAppend(&body, ",\"retry_after_seconds\":", CeilSeconds(decision.verdict.retry_after));
  }
  body.push_back('}');
}

}  // namespace penstock
