#pragma once

#include <string>
#include <utility>
#include <vector>

namespace penstock {

// Which headers a policy's answers carry, besides Retry-After.
struct HeaderOptions {
  bool x_ratelimit = true;
  bool ietf = false;
  bool openai = false;
  bool anthropic = false;
  // The names and values of `refusal_headers`. They are safe to send as they are.
  std::vector<std::pair<std::string, std::string>> on_refusal;
};

}  // namespace penstock
