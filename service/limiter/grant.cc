#include "service/limiter/grant.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "service/algorithms/bucket_name.h"
#include "service/limiter/decision.h"

namespace penstock {
namespace {

// A grant's bytes are this version, its name, and each hold. A lease id is those in base64.
constexpr char kVersion = 1;
constexpr size_t kHeadBytes = sizeof kVersion + sizeof(Grant::name);
constexpr size_t kMaxIdLength = 16 << 10;

template <typename T>
void AppendBytes(const T& value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

int64_t GrantName(std::string_view text) {
  return static_cast<int64_t>(Digest::Of(text).low % kLeaseRange);
}

Digest DigestOf(const Grant::Hold& hold) {
  return DigestBuilder().Add("slot").Add(hold.rule_id).Add(hold.bucket).Finish();
}

void AddHold(const Rule& rule, Charge& charge, Grant& grant) {
  const Grant::Hold& hold = grant.holds.emplace_back(Grant::Hold{rule.id, charge.bucket});
  charge.bucket = BucketName(TagOfRule(rule.id), DigestOf(hold), charge.limit);
  charge.lease = grant.name;
}

Action SettleHold(Purpose purpose) {
  return purpose == Purpose::kRenew ? Action::kRenew : Action::kRelease;
}

void AppendGrant(const Grant& grant, std::string& bytes) {
  bytes.push_back(kVersion);
  AppendBytes(grant.name, bytes);
  for (const Grant::Hold& hold : grant.holds) AppendBytes(hold, bytes);
}

std::optional<Grant> ParseGrant(std::string_view bytes) {
  if (bytes.size() <= kHeadBytes || bytes[0] != kVersion ||
      (bytes.size() - kHeadBytes) % sizeof(Grant::Hold) != 0) {
    return std::nullopt;
  }
  Grant grant;
  std::memcpy(&grant.name, &bytes[sizeof kVersion], sizeof grant.name);
  if (grant.name < 0 || grant.name >= kLeaseRange) return std::nullopt;
  grant.holds.resize((bytes.size() - kHeadBytes) / sizeof(Grant::Hold));
  std::memcpy(grant.holds.data(), &bytes[kHeadBytes], bytes.size() - kHeadBytes);
  return grant;
}

std::string LeaseId(const Grant& grant) {
  std::string bytes;
  AppendGrant(grant, bytes);
  return absl::WebSafeBase64Escape(bytes);
}

std::optional<Grant> ParseLeaseId(std::string_view id) {
  std::string bytes;
  if (id.size() > kMaxIdLength || !absl::WebSafeBase64Unescape(id, &bytes)) return std::nullopt;
  return ParseGrant(bytes);
}

const Grant* GrantMade(const Decision& decision) {
  const Grant& grant = decision.charges.grant;
  return decision.charged() && !grant.holds.empty() ? &grant : nullptr;
}

Micros GrantTerm(const Decision& decision) {
  Micros term = kNever;
  for (const Charge& charge : decision.charges.list) {
    if (NeedsGrant(charge.limit)) term = std::min(term, charge.limit.period);
  }
  return term;
}

bool WasReleased(const Decision& release) {
  return std::ranges::any_of(release.result.outcomes, &Outcome::fits);
}

bool WasRenewed(const Decision& renewal) {
  for (size_t i = 0; i < renewal.size(); ++i) {
    // A shadow rule that was full gave nothing to hold, and must not end the grant.
    if (!renewal.outcome(i).fits && !renewal.rule(i).shadow) return false;
  }
  return renewal.size() > 0;
}

}  // namespace penstock
