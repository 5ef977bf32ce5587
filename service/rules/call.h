#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

// The attributes that count only if a policy lists them under `trust`.
enum VouchedAttribute : uint8_t { kVouchedPlan, kVouchedWorkspace, kVouchedAnchor };
inline constexpr std::array<std::string_view, 3> kVouchedAttributes = {"plan", "workspace",
                                                                       "billing_anchor"};

// The HTTP header that carries an attribute in forward auth.
struct TrustedHeader {
  std::string attribute;
  // In lower case.
  std::string header;
};

// One entry of a plan's `limits`: some rates, or one concurrency limit. Empty means unlimited.
struct NamedLimit {
  std::string name;
  std::vector<Limit> limits;
};

// Where a caller's plan or workspace comes from. Each source beats those before it.
enum class Source : uint8_t { kDefault, kFile, kKeyTable, kCaller, kOverride };

// Returns "default", "file", "key table", "caller" or "override".
std::string_view SourceName(Source source);

// Whose call it is. The views point into the policy or the overrides, except that a workspace
// that the asker vouched for points into the call.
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
  // The plan's named limits, in the order of the policy's names.
  std::span<const NamedLimit> named_limits;
  // Named limits that take the place of the plan's, in any order: the key's, then its workspace's.
  std::span<const NamedLimit> own_named_limits;
  std::span<const NamedLimit> workspace_named_limits;
  // For a caller with no key, its address as 128 bits: IPv4 in mapped form, IPv6 cut to its prefix.
  // Otherwise zero.
  Digest address;
  // Whether the key is in the policy's `keys` or in the key table.
  bool listed = false;
  // Whether an override of the key or its workspace is in force.
  bool overridden = false;
  bool banned = false;
  // Whether the call has several different keys. Such a call is refused.
  bool ambiguous = false;
  // Whether an override lets the call pass uncharged.
  bool exempt = false;
  Source plan_source = Source::kDefault;
  Source workspace_source = Source::kDefault;
  // Whether `limits` are the key's own, from the policy's `keys`.
  bool has_own_limits = false;
  // Whether the call has an attribute that the policy trusts.
  bool vouched = false;
  // What was wrong with the attributes, for metrics. The first is indexed by VouchedAttribute.
  std::array<bool, kVouchedAttributes.size()> untrusted{};
  bool unknown_plan = false;
  bool bad_anchor = false;

  // Whether the operator has named this caller.
  bool named() const { return listed || overridden || vouched; }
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
