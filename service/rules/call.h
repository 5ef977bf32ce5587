#pragma once

#include <span>
#include <string_view>

namespace penstock {

// A custom attribute, or a descriptor's entry. Either may hold any bytes.
struct Attribute {
  std::string_view name;
  std::string_view value;
};

// Who calls what, as it was sent: any bytes, not yet normalised. An empty field
// is a missing one.
struct Call {
  std::string_view key;
  std::string_view ip;
  std::string_view method;
  // With its query.
  std::string_view path;
  // Of two with one name, the first counts.
  std::span<const Attribute> attributes;
};

// Sets the method and path from "GET /v1/links?page=2" or "/v1/links". Returns
// false if `endpoint` is neither of these nor empty.
bool SetEndpoint(std::string_view endpoint, Call& call);

// Whether `text` is an IPv4 or IPv6 address. A policy counts any other `ip` as
// opaque text.
bool IsAddress(std::string_view text);

}  // namespace penstock
