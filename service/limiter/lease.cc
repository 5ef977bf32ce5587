#include "service/limiter/lease.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "service/algorithms/bucket_name.h"

namespace penstock {
namespace {

// An id is this version, the name, and each slot, in URL-safe base64.
constexpr char kVersion = 1;
constexpr size_t kHeadBytes = sizeof kVersion + sizeof(Lease::name);
constexpr size_t kMaxIdLength = 16 << 10;

template <typename T>
void AppendBytes(const T& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Digest DigestOf(const Lease::Slot& slot) {
  return DigestBuilder().Add("slot").Add(slot.rule_id).Add(slot.bucket).Finish();
}

Digest BucketOf(const Lease::Slot& slot) {
  return BucketName(TagOfRule(slot.rule_id), DigestOf(slot),
                    {.algorithm = Algorithm::kConcurrency});
}

int64_t LeaseNamed(std::string_view text) {
  return static_cast<int64_t>(Digest::Of(text).low % kLeaseRange);
}

void AppendLease(const Decision& decision, std::string& bytes) {
  if (decision.purpose != Purpose::kCall || !decision.charged()) return;
  const auto& charges = decision.transaction.charges;
  const auto slot = std::ranges::find_if(charges, IsSlot, &Charge::limit);
  if (slot == charges.end()) return;

  bytes.push_back(kVersion);
  AppendBytes(slot->lease, bytes);
  for (const AppliedLimit& applied : decision.match.limits) {
    if (!IsSlot(*applied.limit)) continue;
    AppendBytes(Lease::Slot{.rule_id = applied.rule->id, .bucket = applied.bucket}, bytes);
  }
}

std::string LeaseId(const Decision& decision) {
  std::string bytes;
  AppendLease(decision, bytes);
  return bytes.empty() ? bytes : absl::WebSafeBase64Escape(bytes);
}

std::optional<Lease> ParseLeaseId(std::string_view id) {
  std::string bytes;
  if (id.size() > kMaxIdLength || !absl::WebSafeBase64Unescape(id, &bytes)) return std::nullopt;
  return ParseLease(bytes);
}

std::optional<Lease> ParseLease(std::string_view bytes) {
  if (bytes.size() <= kHeadBytes || bytes[0] != kVersion ||
      (bytes.size() - kHeadBytes) % sizeof(Lease::Slot) != 0) {
    return std::nullopt;
  }
  Lease lease;
  std::memcpy(&lease.name, &bytes[sizeof kVersion], sizeof lease.name);
  if (lease.name < 0 || lease.name >= kLeaseRange) return std::nullopt;
  lease.slots.resize((bytes.size() - kHeadBytes) / sizeof(Lease::Slot));
  std::memcpy(lease.slots.data(), &bytes[kHeadBytes], bytes.size() - kHeadBytes);
  return lease;
}

Micros LeaseTerm(const Decision& decision) {
  Micros term = kNever;
  for (const Charge& charge : decision.transaction.charges) {
    if (IsSlot(charge.limit)) term = std::min(term, charge.limit.period);
  }
  return term;
}

}  // namespace penstock
