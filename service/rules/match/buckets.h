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

// The first of the rule's dimensions that the call has nothing for, or null.
const Dimension* MissingDimension(const PolicyRule& rule, CallFacts& facts);

// Returns the digest of whom the rule counts, from which BucketName makes each limit's id. No
// dimension may be missing. `lane` is zero, except to find the buckets of release 1.
Digest BucketId(const PolicyRule& rule, uint8_t lane, CallFacts& facts);

// An IPv6 address cut to its prefix, or an IPv4-mapped one, as 128 bits.
Digest AddressId(Address address, int ipv6_prefix);

}  // namespace penstock
