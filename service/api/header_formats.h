#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "service/limiter/decision.h"
#include "service/net/http_exchange.h"
#include "service/rules/header_options.h"

namespace penstock {

// Writes the headers that a policy has chosen beyond the default ones. Reusing one keeps its
// memory, so that writing allocates nothing.
class HeaderFormats {
 public:
  // Returns `first`, and then the headers that `options` add for a decision that reports a limit.
  // The result lasts until the next call.
  std::span<const HttpHeader> Write(std::span<const HttpHeader> first, const Decision& decision,
                                    const HeaderOptions& options);

 private:
  struct Text {
    std::string name;
    std::string value;
  };

  // Adds a header, and returns its empty value for the caller to fill.
  std::string& Add(std::string_view name, std::string_view middle = "", std::string_view end = "");

  void AddIetf(const Decision& decision);
  void AddOpenAi(const Decision& decision, std::string_view unit);
  void AddAnthropic(const Decision& decision, std::string_view unit);
  void AddRetryAdvice(Micros wait);

  // A deque, so that adding one moves no other.
  std::deque<Text> texts_;
  size_t used_ = 0;
  std::vector<HttpHeader> headers_;
};

}  // namespace penstock
