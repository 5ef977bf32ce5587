#pragma once

#include <span>

#include "penstock/v1/rate_limiter.pb.h"
#include "service/limiter/decision.h"

namespace penstock {

// Each fills a clear response of penstock.v1.RateLimiter. All but a batch have one decision.
void WriteResponse(std::span<const Decision> decisions, v1::ShouldRateLimitResponse& response);
void WriteResponse(std::span<const Decision> decisions, v1::ShouldRateLimitBatchResponse& response);
void WriteResponse(std::span<const Decision> decisions, v1::SettleResponse& response);
void WriteResponse(std::span<const Decision> decisions, v1::ReleaseResponse& response);
void WriteResponse(std::span<const Decision> decisions, v1::RenewResponse& response);
void WriteResponse(std::span<const Decision> decisions, v1::ReportResponse& response);
void WriteResponse(std::span<const Decision> decisions, v1::RefundResponse& response);

}  // namespace penstock
