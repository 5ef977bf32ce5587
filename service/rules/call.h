#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "service/algorithms/limit.h"
#include "service/base/digest.h"

namespace penstock {

// A custom attribute, or a descriptor's entry. Either may hold any bytes.
struct Attribute {
  std::string_view name;
  std::string_view value;
};

// Who calls what, as it was sent: any bytes, not yet normalised. An empty field
// is a missing one.
struct Call {
  // The API key, with or without a scheme such as "Bearer ".
  std::string_view key;
  std::string_view ip;
  std::string_view method;
  // The path and the query.
  std::string_view path;
  // If two attributes have one name, the first counts.
  std::span<const Attribute> attributes;
  // Stands in for `key`, for an operator who knows only its digest.
  std::optional<Digest> key_digest = std::nullopt;
  // Whether `key` is the value of an HTTP header, in which a proxy joins repeats with a comma.
  bool key_from_header = false;
};

// Whose call it is. The views point into the policy or the overrides.
struct Caller {
  // The digest of the API key, if the call has one.
  std::optional<Digest> key;
  std::string_view label;
  std::string_view plan;
  std::string_view workspace;
  // The limits that `limit: plan` gives this caller. Empty means unlimited.
  std::span<const Limit> limits;
  // Empty if its months and years follow the calendar.
  BillingAnchor billing_anchor;
  // For a caller with no key, its address as 128 bits: IPv4 in mapped form, IPv6 cut to its prefix.
  // Otherwise zero.
  Digest address;
  // Whether the key is in the policy's `keys`.
  bool listed = false;
  // Whether an override of the key is in force.
  bool overridden = false;
  bool banned = false;
  // Whether the call has several different keys. Such a call is refused.
  bool ambiguous = false;

  // Whether the operator has named this caller.
  bool named() const { return listed || overridden; }
};

// Returns the value of the first attribute of that name, or an empty text.
inline std::string_view FindAttribute(const Call& call, std::string_view name) {
  const auto first = std::ranges::find(call.attributes, name, &Attribute::name);
  return first == call.attributes.end() ? std::string_view() : first->value;
}

// Sets the method and path from "GET /v1/links?page=2" or "/v1/links". Returns
// false if `endpoint` is neither of these nor empty.
bool SetEndpoint(std::string_view endpoint, Call& call);

// Whether `text` is an IPv4 or IPv6 address. A policy counts any other `ip` as
// opaque text.
bool IsAddress(std::string_view text);

}  // namespace penstock
