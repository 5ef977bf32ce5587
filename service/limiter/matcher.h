#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/base/clock.h"
#include "service/limiter/charges.h"
#include "service/limiter/config.h"
#include "service/limiter/grant.h"
#include "service/limiter/observer.h"
#include "service/limiter/request.h"
#include "service/rules/match/rule_set.h"

namespace penstock {

// Turns requests into charges, and changes no bucket. On a call's way, only this class knows
// whether a domain's rules are a policy or a descriptor file. It tells the observer of each request
// that it fails. One thread owns it.
class Matcher {
 public:
  // Says whether release 1 may have left use that a charge under the limit should adopt.
  using MayAdopt = std::function<bool(const Limit&)>;

  // `observer` and `may_adopt` may be null. With `quota_mode`, every descriptor is a quota
  // descriptor.
  Matcher(const Config& config, const Clock& clock, Observer* observer, bool quota_mode,
          MayAdopt may_adopt)
      : config_(&config),
        clock_(clock),
        observer_(observer),
        quota_mode_(quota_mode),
        may_adopt_(std::move(may_adopt)) {}

  // A config must outlive the domains and charges that come from it.
  void SetConfig(const Config& config) { config_ = &config; }

  // Finds a domain as RuleSet::Choose does.
  absl::StatusOr<const Domain*> FindDomain(std::string_view name) const;

  // Returns the HTTP header that carries the key, or nothing if the domain knows no keys.
  static std::string_view KeyHeader(const Domain& domain);

  // Returns the HTTP headers that carry attributes in forward auth.
  static std::span<const TrustedHeader> TrustedHeaders(const Domain& domain);

  // Fails if the domain is no policy or lacks the meter, and for a report that matches no rule.
  absl::Status Match(const Domain& domain, const PolicyRequest& request, Charges& charges);

  // Adds one entry for an ordinary call, and one for each sound release, report and refund of an
  // end-of-stream call.
  absl::Status Match(const Domain& domain, std::span<const DescriptorRequest> descriptors,
                     Micros max_delay, ChargesBatch& batch);

  // For a kRelease or kRenew of a grant. Holds whose rule is gone are left out. A release settles
  // the reservations as `ending` says.
  void Match(const Grant& grant, Purpose purpose, Charges& charges,
             const Ending& ending = {}) const;

  // For a kInspect or kReset. In a descriptor file, the call's attributes are one descriptor.
  absl::Status MatchForOperator(const Domain& domain, const Call& call, Purpose purpose,
                                Charges& charges);

  // Tells the observer of a request that will not be decided. The second form returns `error`.
  void Reject(Rejection reason) const;
  absl::Status Reject(Rejection reason, absl::Status error) const;

 private:
  // Empties `charges` for a new request.
  void Begin(Purpose purpose, const Domain* domain, Charges& charges) const;

  // In match_pooled.cc.
  absl::Status MatchPooled(const Domain& domain, std::span<const DescriptorRequest> descriptors,
                           Micros max_delay, ChargesBatch& batch);
  // In match_descriptors.cc.
  absl::Status MatchEach(const Domain& domain, std::span<const DescriptorRequest> descriptors,
                         Micros max_delay, Charges& charges) const;
  // In match_old_ids.cc. Both need `may_adopt_`.
  void AddOldIds(const Policy& policy, const Call& call, Charges& charges) const;
  void AddOldIdOfLast(const Digest& id, Charges& charges) const;

  const Config* config_;
  const Clock& clock_;
  Observer* const observer_;
  const bool quota_mode_;
  const MayAdopt may_adopt_;
  // Memory that one request after another uses.
  PolicyMatch match_;
  std::vector<Attribute> attributes_;
};

}  // namespace penstock
