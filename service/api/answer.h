#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "service/limiter/decision.h"
#include "service/net/http_exchange.h"

namespace penstock {

// The X-RateLimit and Retry-After headers of a decision, as the end client
// should get them. There are none if no enforced limit applied.
class RateLimitHeaders {
 public:
  explicit RateLimitHeaders(const Decision& decision);

  // The views point into this object.
  RateLimitHeaders(const RateLimitHeaders&) = delete;
  RateLimitHeaders& operator=(const RateLimitHeaders&) = delete;

  std::span<const HttpHeader> view() const { return {headers_.data(), size_}; }

 private:
  static constexpr size_t kMaxHeaders = 4;

  void Add(std::string_view name, int64_t value);

  std::array<HttpHeader, kMaxHeaders> headers_;
  std::array<std::optional<absl::AlphaNum>, kMaxHeaders> digits_;
  size_t size_ = 0;
};

// Returns the Unix time at which the limit of one charge is full again.
Micros ResetAt(const Decision& decision, size_t charge);

// Replaces `body` with the application/json body of a refused decision.
void WriteRefusalBody(const Decision& decision, std::string& body);

}  // namespace penstock
