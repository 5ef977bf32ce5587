#include "service/rules/call.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/rules/address.h"

namespace penstock {

absl::StatusOr<Digest> ParseKey(std::string_view text) {
  constexpr std::string_view kPrefix = "sha256:";
  if (!absl::StartsWithIgnoreCase(text, kPrefix)) return Digest::Of(text);
  const auto digest = Digest::FromHex(absl::StripAsciiWhitespace(text.substr(kPrefix.size())));
  if (!digest) return absl::InvalidArgumentError("sha256: must be followed by 64 hex digits");
  return *digest;
}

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

bool IsAddress(std::string_view text) { return Address::Parse(text).has_value(); }

}  // namespace penstock
