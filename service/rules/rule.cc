#include "service/rules/rule.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

std::string JsonString(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void Rule::CompleteRefusal() {
  if (error.empty()) error = "rate_limited";
  if (message.empty()) message = absl::StrCat("Rate limit '", name, "' exceeded");
  refusal_prefix =
      absl::StrCat(R"({"error":)", JsonString(error), R"(,"message":)", JsonString(message));
}

}  // namespace penstock
