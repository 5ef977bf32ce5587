#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "service/algorithms/limit.h"
#include "service/base/digest.h"
#include "service/rules/match/call_facts.h"
#include "service/rules/match/policy_model.h"

// Which bucket a policy counts a call in. Ids are stored and shared between
// instances, so what goes into them must never change.
namespace penstock {

// Returns the first of the rule's dimensions for which the call has no value, or null.
const Dimension* MissingDimension(const PolicyRule& rule, CallFacts& facts);

// Returns the digest of whom the rule counts, from which BucketName makes each limit's id. No
// dimension may be missing. `lane` is zero, except to find the buckets of release 1.
Digest BucketId(const PolicyRule& rule, uint8_t lane, CallFacts& facts);

// Returns the 128 bits by which an address is counted. An IPv6 address is cut to its prefix.
Digest AddressId(Address address, int ipv6_prefix);

}  // namespace penstock
