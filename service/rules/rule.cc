#include "service/rules/rule.h"

#include "absl/strings/str_cat.h"
#include "service/base/text.h"

namespace penstock {

void Rule::CompleteRefusal() {
  if (error.empty()) error = "rate_limited";
  if (message.empty()) message = absl::StrCat("Rate limit '", name, "' exceeded");
  refusal_prefix =
      absl::StrCat(R"({"error":)", JsonString(error), R"(,"message":)", JsonString(message));
}

}  // namespace penstock
