#include "service/api/native_response.h"

#include <algorithm>
#include <chrono>

#include "service/api/answer.h"
#include "service/limiter/grant.h"
#include "service/limiter/reservation.h"

namespace penstock {
namespace {

// Sets a Duration or a Timestamp to a time of zero or more.
template <typename Time>
void SetTime(Micros time, Time& message) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  message.set_seconds(seconds.count());
  message.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(time - seconds).count()));
}

template <typename Response>
void SetRuleAndRemaining(const Decision& decision, Response& response) {
  if (!decision.verdict.reported) return;
  response.set_rule(decision.rule(*decision.verdict.reported).name);
  response.set_remaining(decision.outcome(*decision.verdict.reported).remaining);
}

template <typename Message>
void DescribeLimit(const Decision& decision, size_t index, Message& message) {
  const Limit& limit = decision.charge(index).limit;
  message.set_limit(limit.count);
  if (!IsSlot(limit)) SetTime(limit.period, *message.mutable_period());
  SetTime(ResetAt(decision, index), *message.mutable_reset_at());
}

void AddAllLimits(const Decision& decision, v1::ShouldRateLimitResponse& response) {
  for (size_t i = 0; i < decision.size(); ++i) {
    if (!IsShown(decision, i)) continue;
    v1::LimitStatus& status = *response.add_limits();
    status.set_rule(decision.rule(i).name);
    status.set_remaining(decision.outcome(i).remaining);
    DescribeLimit(decision, i, status);
  }
}

void AddHeaders(const Decision& decision, v1::ShouldRateLimitResponse& response) {
  const RateLimitHeaders headers(decision);
  auto& map = *response.mutable_headers();
  for (const HttpHeader& header : headers.view()) map[header.name] = header.value;
}

void DescribeReservations(const Decision& decision, v1::ShouldRateLimitResponse& response) {
  for (size_t i = 0; i < decision.size(); ++i) {
    const Rule& rule = decision.rule(i);
    if (!IsReserved(decision.charge(i), decision.charges.grant)) continue;
    if (TermsOf(rule).wants_status) response.set_wants_status(true);
    if (rule.meter.empty()) continue;
    uint64_t& estimate = (*response.mutable_reserved())[rule.meter];
    estimate = std::max<uint64_t>(estimate, decision.charge(i).cost);
  }
}

}  // namespace

void WriteResponse(std::span<const Decision> decisions, v1::ShouldRateLimitResponse& response) {
  const Decision& decision = decisions.front();
  const Verdict& verdict = decision.verdict;
  response.set_verdict(verdict.admitted ? v1::VERDICT_ALLOW : v1::VERDICT_REFUSE);
  SetRuleAndRemaining(decision, response);
  if (verdict.reported) {
    DescribeLimit(decision, *verdict.reported, response);
    AddHeaders(decision, response);
  }
  if (decision.charges.sends_all_limits) AddAllLimits(decision, response);
  if (verdict.shadow_refusing)
    response.set_shadow_rule(decision.rule(*verdict.shadow_refusing).name);
  if (verdict.refusing) {
    const Rule& rule = decision.rule(*verdict.refusing);
    response.set_error(rule.error);
    response.set_message(rule.message);
    WriteRefusalBody(decision, *response.mutable_body());
    if (verdict.retry_after != kNever)
      SetTime(verdict.retry_after, *response.mutable_retry_after());
  }
  if (verdict.delay > Micros::zero()) SetTime(verdict.delay, *response.mutable_delay());
  if (decision.charged()) SetTime(decision.result.decided_at, *response.mutable_charged_at());
  response.set_cost(decision.charges.cost);
  if (const Grant* grant = GrantMade(decision)) {
    response.set_lease_id(LeaseId(*grant));
    DescribeReservations(decision, response);
    SetTime(GrantTerm(decision), *response.mutable_lease_ttl());
  }
}

void WriteResponse(std::span<const Decision> decisions,
                   v1::ShouldRateLimitBatchResponse& response) {
  for (const Decision& decision : decisions)
    WriteResponse({&decision, 1}, *response.add_responses());
}

void WriteResponse(std::span<const Decision> decisions, v1::SettleResponse& response) {
  const Decision& decision = decisions.front();
  response.set_settled(WasReleased(decision));
  for (size_t i = 0; i < decision.size(); ++i) {
    const Outcome& outcome = decision.outcome(i);
    if (IsSlot(decision.charge(i).limit) || !outcome.fits || decision.rule(i).shadow) continue;
    if (!response.rule().empty() && response.remaining() <= outcome.remaining) continue;
    response.set_rule(decision.rule(i).name);
    response.set_remaining(outcome.remaining);
  }
  for (const std::string& meter : decision.charges.unreserved_meters) {
    response.add_unreserved_meters(meter);
  }
}

void WriteResponse(std::span<const Decision> decisions, v1::ReleaseResponse& response) {
  response.set_released(WasReleased(decisions.front()));
}

void WriteResponse(std::span<const Decision> decisions, v1::RenewResponse& response) {
  response.set_renewed(WasRenewed(decisions.front()));
  if (response.renewed()) SetTime(GrantTerm(decisions.front()), *response.mutable_lease_ttl());
}

void WriteResponse(std::span<const Decision> decisions, v1::ReportResponse& response) {
  SetRuleAndRemaining(decisions.front(), response);
  SetTime(decisions.front().result.decided_at, *response.mutable_charged_at());
}

void WriteResponse(std::span<const Decision> decisions, v1::RefundResponse& response) {
  SetRuleAndRemaining(decisions.front(), response);
}

}  // namespace penstock
