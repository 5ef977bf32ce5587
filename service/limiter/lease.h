#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/digest.h"
#include "service/limiter/decision.h"

namespace penstock {

// What a lease id says. It carries all that is needed to find its slots again,
// so any instance can release it and none keeps a list.
struct Lease {
  struct Slot {
    uint64_t rule_id = 0;
    // As the policy matched it.
    Digest bucket;
  };

  int64_t name = 0;
  std::vector<Slot> slots;
};

// The store's bucket for a slot. It is derived afresh from what an id says, so a
// forged id can reach nothing but that rule's slots.
Digest BucketOf(const Lease::Slot& slot);

// The digest from which that bucket is named.
Digest DigestOf(const Lease::Slot& slot);

// The number for a slot that Envoy names with `text`.
int64_t LeaseNamed(std::string_view text);

// Writes down the slots that `decision` took, or nothing if it took none.
void AppendLease(const Decision& decision, std::string& bytes);
std::optional<Lease> ParseLease(std::string_view bytes);

// The same as text, for a client.
std::string LeaseId(const Decision& decision);
std::optional<Lease> ParseLeaseId(std::string_view id);

// The shortest term among the slots of `decision`, or kNever.
Micros LeaseTerm(const Decision& decision);

}  // namespace penstock
