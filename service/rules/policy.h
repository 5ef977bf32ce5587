#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/algorithms/limit.h"
#include "service/base/clock.h"
#include "service/base/digest.h"
#include "service/rules/call.h"
#include "service/rules/overrides.h"
#include "service/rules/rule.h"

namespace penstock {

// Whose call it is. The views point into the policy or the overrides.
struct Caller {
  // The digest of the API key, if the call has one.
  std::optional<Digest> key;
  std::string_view label;
  std::string_view plan;
};

// One limit that applies to a call. A rule with stacked limits gives several.
struct AppliedLimit {
  const Rule* rule = nullptr;
  const Limit* limit = nullptr;
  Digest bucket;
};

// Reusing one keeps its memory, so that matching allocates nothing.
struct PolicyMatch {
  Caller caller;
  // In file order. A banned key gets one only: zero, under a rule of its own.
  std::vector<AppliedLimit> limits;
  // Rules that lack the address or the custom attribute that they count by.
  std::vector<const Rule*> skipped;
};

// A rule file with `rules:`. Immutable; any thread may use it.
class Policy {
 public:
  enum class Select : uint8_t {
    // The rules whose conditions hold.
    kMatching,
    // Every rule whose bucket the call names, whatever its conditions: for
    // releasing a slot, and for showing or resetting a key's usage.
    kAll,
  };

  // Replaces the content of `match`. `overrides` may be null; `clock` is read
  // only for an override that expires.
  void Match(const Call& call, Select select, const KeyOverrides* overrides, const Clock& clock,
             PolicyMatch& match) const;

  bool HasMeter(std::string_view name) const;

  struct LeaseRule {
    const Rule* rule;
    const Limit* limit;
  };
  // The concurrency rule with this id.
  std::optional<LeaseRule> FindLeaseRule(uint64_t id) const;

  // The lower-case name of the HTTP header that carries the key.
  const std::string& key_header() const;
};

}  // namespace penstock
