#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/algorithms/charge.h"
#include "service/algorithms/limit.h"
#include "service/base/digest.h"
#include "service/base/time.h"
#include "service/limiter/request.h"
#include "service/rules/rule.h"

// A grant is what an admitted call holds until it ends. It has a name, it expires after its rules'
// `lease`, and it is settled once: the store keeps the name in each bucket, and settling removes
// it. Users know a grant as a lease.
//
// Concurrency slots are the only kind of hold so far. Another kind says in NeedsGrant which limits
// have it, and in SettleHold what ending it does to a bucket.
namespace penstock {

struct Decision;

// A grant carries all that is needed to find its buckets again, so any instance can settle it and
// none keeps a list.
struct Grant {
  // What the grant holds under one rule.
  struct Hold {
    uint64_t rule_id = 0;
    // The bucket as the rule matched it.
    Digest bucket;
  };

  // Below kLeaseRange. Whoever knows the name can settle the grant.
  int64_t name = 0;
  std::vector<Hold> holds;
};

// Whether a charge to `limit` is held under a grant.
constexpr bool NeedsGrant(const Limit& limit) { return IsSlot(limit); }

// Returns the name of a grant that Envoy calls `text`.
int64_t GrantName(std::string_view text);

// Returns the digest that a hold's bucket in the store is named from. It is derived anew from what
// a lease id says, so that a forged id can reach nothing but that rule's holds.
Digest DigestOf(const Grant::Hold& hold);

// Makes `charge`, whose bucket is as `rule` matched it, a part of `grant`.
void AddHold(const Rule& rule, Charge& charge, Grant& grant);

// Returns what a release or a renewal does to the bucket of a hold.
Action SettleHold(Purpose purpose);

// A grant as bytes, to be given back to this process.
void AppendGrant(const Grant& grant, std::string& bytes);
std::optional<Grant> ParseGrant(std::string_view bytes);

// A grant as text, for a client.
std::string LeaseId(const Grant& grant);
std::optional<Grant> ParseLeaseId(std::string_view id);

// Returns the grant that `decision` made, or null if it made none.
const Grant* GrantMade(const Decision& decision);

// Returns how long the grant that `decision` made or renewed now lasts.
Micros GrantTerm(const Decision& decision);

// Whether a release found any of the grant's holds.
bool WasReleased(const Decision& release);

// Whether a renewal found all of the grant's holds.
bool WasRenewed(const Decision& renewal);

}  // namespace penstock
