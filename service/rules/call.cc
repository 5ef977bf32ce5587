#include "service/rules/call.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/rules/address.h"

namespace penstock {

bool SetEndpoint(std::string_view endpoint, Call& call) {
  endpoint = absl::StripAsciiWhitespace(endpoint);
  std::string_view method(endpoint.begin(), std::ranges::find_if_not(endpoint, [](char c) {
                            return absl::ascii_isalpha(c) || c == '-';
                          }));
  std::string_view path = absl::StripLeadingAsciiWhitespace(endpoint.substr(method.size()));
  if (method.size() + path.size() == endpoint.size()) {
    method = {};
    path = endpoint;
  }
  if (!endpoint.empty() && !path.starts_with('/') && !absl::StartsWithIgnoreCase(path, "http://") &&
      !absl::StartsWithIgnoreCase(path, "https://")) {
    return false;
  }
  call.method = method;
  call.path = path;
  return true;
}

std::string_view SourceName(Source source) {
  constexpr std::array<std::string_view, 5> kNames = {"default", "file", "key table", "caller",
                                                      "override"};
  return kNames[static_cast<size_t>(source)];
}

bool IsAddress(std::string_view text) { return Address::Parse(text).has_value(); }

}  // namespace penstock
