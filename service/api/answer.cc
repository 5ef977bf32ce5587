#include "service/api/answer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "service/api/header_formats.h"

namespace penstock {

RateLimitHeaders::RateLimitHeaders(const Decision& decision) {
  if (!decision.verdict.reported) return;
  const size_t reported = *decision.verdict.reported;
  const Policy* policy = decision.charges.domain->policy.get();
  const HeaderOptions* options = policy != nullptr ? &policy->headers() : nullptr;
  if (options == nullptr || options->x_ratelimit) {
    const Limit& limit = decision.charge(reported).limit;
    const int64_t remaining = decision.outcome(reported).remaining;
    Add("X-RateLimit-Limit", limit.count);
    // A descriptor file's count goes on past the limit, but that is no overdraft.
    Add("X-RateLimit-Remaining",
        decision.charges.descriptors.empty() ? remaining : std::max<int64_t>(remaining, 0));
    Add("X-RateLimit-Reset", CeilSeconds(ResetAt(decision, reported)));
  }
  if (!decision.admitted() && decision.verdict.retry_after != kNever) {
    Add("Retry-After", CeilSeconds(decision.verdict.retry_after));
  }
  view_ = {headers_.data(), size_};
  if (options != nullptr &&
      (options->ietf || options->openai || options->anthropic || !options->on_refusal.empty())) {
    thread_local HeaderFormats formats;
    view_ = formats.Write(view_, decision, *options);
  }
}

void RateLimitHeaders::Add(std::string_view name, int64_t value) {
  const absl::AlphaNum& digits = digits_[size_].emplace(value);
  headers_[size_++] = {.name = name, .value = digits.Piece()};
}

bool IsShown(const Decision& decision, size_t charge) {
  return decision.verdict.reported && !decision.rule(charge).shadow;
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
