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

// The headers of a decision, as its policy chooses them and the end client should get them. There
// are none if no enforced limit applied. A thread may have only one of these at a time.
class RateLimitHeaders {
 public:
  explicit RateLimitHeaders(const Decision& decision);

  // The views point into this object.
  RateLimitHeaders(const RateLimitHeaders&) = delete;
  RateLimitHeaders& operator=(const RateLimitHeaders&) = delete;

  std::span<const HttpHeader> view() const { return view_; }

 private:
  static constexpr size_t kMaxHeaders = 4;

  void Add(std::string_view name, int64_t value);

  std::array<HttpHeader, kMaxHeaders> headers_;
  std::array<std::optional<absl::AlphaNum>, kMaxHeaders> digits_;
  size_t size_ = 0;
  std::span<const HttpHeader> view_;
};

// Whether one charge is of a limit that the caller may be told of.
bool IsShown(const Decision& decision, size_t charge);

// Returns the Unix time at which the limit of one charge is full again.
Micros ResetAt(const Decision& decision, size_t charge);

// Replaces `body` with the application/json body of a refused decision.
void WriteRefusalBody(const Decision& decision, std::string& body);

}  // namespace penstock
